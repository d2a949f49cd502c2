"""One module for each family of workloads. Each lists its own in WORKLOADS."""

from . import array, eviction, large, live, memory, small, sweep

WORKLOADS = {workload.name: workload
             for family in (eviction, large, small, live, memory, sweep, array)
             for workload in family.WORKLOADS}
