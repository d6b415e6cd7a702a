from .job import Job, command


@command
def init(job: Job) -> None:
    raise NotImplementedError
