"""Identifies aiokafka's routine log records by their message templates.

They have the same logger and levels as real coordinator failures, such as an expired session, so neither a logger name
nor a level can separate them.
"""

import logging

# A warning on every normal rebalance.
REBALANCE_HEARTBEAT_TEMPLATE = "Heartbeat failed for group %s because it is rebalancing"
# An error that is normal for the first seconds of a new cluster, which has no group coordinator yet.
COORDINATOR_LOOKUP_TEMPLATE = "Group Coordinator Request failed: %s"


def is_rebalance_heartbeat(record: logging.LogRecord) -> bool:
    return record.msg == REBALANCE_HEARTBEAT_TEMPLATE


def is_coordinator_lookup_failure(record: logging.LogRecord) -> bool:
    return record.msg == COORDINATOR_LOOKUP_TEMPLATE
