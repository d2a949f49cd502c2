if(NOT QUIETFS_UPLOADER)
  message(STATUS "Not building quietfs-s3: QUIETFS_UPLOADER is off")
  return()
endif()

pkg_check_modules(STORE_LIBS IMPORTED_TARGET libcurl libcrypto expat jansson)
if(NOT STORE_LIBS_FOUND)
  message(STATUS "Not building quietfs-s3: it needs libcurl, libcrypto, expat and jansson")
  return()
endif()

quietfs_library(store store base PkgConfig::STORE_LIBS)
