from recsys.db.leases import Lease
from recsys.interactions import Interactions
from recsys.pipelines.reading import Inputs
from recsys.pipelines.serving import Serving
from recsys.ranking.lists import Lists


class Summary:
    def __init__(self, serving: Serving, data: Inputs) -> None:
        pass

    def add(self, history: Interactions, lists: Lists) -> None:
        pass

    def write(self, lease: Lease, run_id: int) -> None:
        pass
