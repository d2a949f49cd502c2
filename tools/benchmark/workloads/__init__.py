"""One module for each family of workloads. Each lists its own in WORKLOADS."""

from . import array, eviction, large, live, memory, neighbour, s3, small, sweep

WORKLOADS = {workload.name: workload
             for family in (eviction, large, small, live, memory, sweep, array, neighbour, s3)
             for workload in family.WORKLOADS}
