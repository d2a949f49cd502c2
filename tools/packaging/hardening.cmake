# The usual defences of a distribution's build, as far as the compiler has them for the target.
include(CheckCSourceCompiles)
include(CheckPIESupported)

check_pie_supported()
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_link_options(LINKER:-z,relro,-z,now,-z,noexecstack,--as-needed)

# Sets `result` to whether the options compile an optimised program without a warning.
function(compiler_takes result)
  list(JOIN ARGN " " options)
  set(CMAKE_REQUIRED_FLAGS "-Werror -O2 ${options}")
  check_c_source_compiles("#include <string.h>\nint main(void) { return 0; }" ${result})
endfunction()

foreach(option -fstack-protector-strong -fstack-clash-protection -fcf-protection
        -mbranch-protection=standard)
  string(MAKE_C_IDENTIFIER "HAVE${option}" known)
  compiler_takes(${known} ${option})
  if(${known})
    add_compile_options(${option})
  endif()
endforeach()

# The checked functions need optimisation, and would hide their callers from a sanitizer.
if(NOT QUIETFS_SANITIZE AND CMAKE_BUILD_TYPE MATCHES "Rel")
  compiler_takes(HAVE_FORTIFY_3 -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3)
  add_compile_options(-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=$<IF:$<BOOL:${HAVE_FORTIFY_3}>,3,2>)
endif()
