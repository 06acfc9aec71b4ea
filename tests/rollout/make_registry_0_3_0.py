"""Writes registry_0_3_0/ beside this file. Run it with the Python of an installed latentscan 0.3.0."""

import os
import socket
from pathlib import Path

from latentscan.rollout.operations import Operator
from latentscan.rollout.registry import Registry
from latentscan_models.manifest import locate

os.environ["LOGNAME"], socket.gethostname = "ada", lambda: "ops-1"
registry = Registry(str(Path(__file__).with_name("registry_0_3_0")))
for version in ("v1", "v2", "v3", "v4"):
    registry.publish(locate("paper"), version)
operator = Operator(registry, None)
for version in ("v1", "v2", "v3"):
    operator.promote(version)
operator.rollback()
operator.shadow("v4", 0.25)
