from collections import Counter

import pytest

from recsys.compute import cluster
from recsys.ranking import recommending
from tests.scratch_cluster import scratch_cluster
from tests.scratch_postgres import free_port
from tests.sites import postgres_only, sqlite_only

LISTS = "SELECT user_id, item_id FROM model_recommendations WHERE model = 'lfm'"
SERVED = "SELECT user_id, item_id, reason FROM recommendations"
LFM = "--set=lfm.weight=3", "--set=lfm.penalty=5", "--set=lfm.sweeps=4"
FIXED = *LFM, "--force", "--threads=1"


@postgres_only
def test_three_nodes_give_one_machines_lists_and_a_killed_node_costs_only_time(
    trained, monkeypatch
):
    trained.train(*FIXED)
    expected, served = set(trained.sql(LISTS)), set(trained.sql(SERVED))
    monkeypatch.setattr(cluster.Cluster, "entries_at_once", 500)
    monkeypatch.setattr(recommending, "USERS_AT_ONCE", 25)
    spread, done, maps = cluster.Cluster.map, Counter(), Counter()

    def watched(self, work, blocks):
        """Counts each node's blocks, and kills a node in the middle of the run's fifth map."""

        def signed(*block):
            import ray

            return ray.get_runtime_context().get_node_id(), work(*block)

        maps["begun"] += 1
        for place, (node, result) in enumerate(spread(self, signed, blocks)):
            done[node] += 1
            if (maps["begun"], place) == (5, 0):
                nodes.remove_node(next(iter(nodes.worker_nodes)), allow_graceful=False)
            yield result

    monkeypatch.setattr(cluster.Cluster, "map", watched)
    with scratch_cluster(3) as nodes:
        trained.train("--cluster", nodes.address, *FIXED)
        assert len(nodes.worker_nodes) == 2
    assert len(done) == 3 and min(done.values()) >= 4
    assert len(set(trained.sql(LISTS)) & expected) >= 0.999 * len(expected)
    assert len(set(trained.sql(SERVED)) & served) >= 0.99 * len(served)
    assert trained.one("SELECT count(*) FROM recommendations") == 150 * 50


@sqlite_only
@pytest.mark.parametrize("address, code", [("127.0.0.1:{}", 69), ("nonsense", 78)])
def test_a_cluster_that_is_not_there_is_one_clear_line(trained, address, code):
    assert "cluster" in trained.refuses(
        "train", "--cluster", address.format(free_port()), code=code
    )
