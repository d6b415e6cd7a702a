from .job import Job, command


@command
def superset(job: Job) -> None:
    raise NotImplementedError
