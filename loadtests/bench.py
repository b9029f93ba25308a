"""`make bench`: times each feature through each interface. `ONLY="predict files"` picks parts."""

import sys

from loadtests import bench_files, bench_library, bench_log, bench_overload, bench_service

PARTS = {
    "library": bench_library.against_the_pipeline,
    "predict": bench_service.against_peers,
    "commands": bench_library.commands,
    "routes": bench_service.routes,
    "overload": bench_overload.overload,
    "log": bench_log.twenty_times_the_decisions,
    "sizes": bench_service.model_sizes,
    "files": bench_files.against_a_script,
    "jobs": bench_files.beside_a_job,
    "fits": bench_library.large_fits,
    "memory": bench_files.ten_times_the_rows,
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(PARTS):
        sys.exit(f"No part {sorted(unknown)}; the parts are {list(PARTS)}")
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
