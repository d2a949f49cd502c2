"""One module for each family of workloads. Each lists its own in WORKLOADS."""

from . import large, small

WORKLOADS = {workload.name: workload
             for family in (large, small)
             for workload in family.WORKLOADS}
