quietfs_library(base base Threads::Threads)
