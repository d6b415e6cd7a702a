from .job import Job, command


@command
def report(job: Job) -> None:
    raise NotImplementedError
