pkg_check_modules(URING REQUIRED IMPORTED_TARGET liburing)

quietfs_library(base base Threads::Threads)
quietfs_library(source source base)
quietfs_library(engine engine base PkgConfig::URING)
