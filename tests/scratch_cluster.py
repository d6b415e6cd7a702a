"""A throwaway Ray cluster of several nodes on loopback."""

import os
import secrets
import tempfile
from contextlib import contextmanager
from unittest.mock import patch

ON_LOOPBACK = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name: bind to 127.0.0.1 on any system
    "RAY_USAGE_STATS_ENABLED": "0",
}
NOTICE_DEATH_SOON = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 500,
    "health_check_failure_threshold": 6,
}


@contextmanager
def scratch_cluster(nodes):
    """The head takes no work. Each other node has one CPU."""
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, ON_LOOPBACK):
        os.environ.update(RAY_TMPDIR=folder, RAY_AUTH_TOKEN=secrets.token_hex())
        from ray.cluster_utils import Cluster

        shared = {"node_ip_address": "127.0.0.1", "object_store_memory": 400 << 20, "num_gpus": 0}
        head = {"num_cpus": 0, "include_dashboard": False}
        head |= {"no_monitor": True, "_system_config": NOTICE_DEATH_SOON}
        # The API server is not needed, and it asks cloud metadata addresses even with stats off.
        with patch("ray._private.node.Node.start_api_server"):
            cluster = Cluster(True, head_node_args=shared | head)
        try:
            for _ in range(nodes):
                cluster.add_node(num_cpus=1, **shared)
            yield cluster
        finally:
            cluster.shutdown()
