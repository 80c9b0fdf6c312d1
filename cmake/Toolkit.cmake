# Adds gpu/ to leat_objects. Only the toolkit's headers are needed; the driver is loaded at run time.

option(LEAT_CUDA "Support device memory, if the CUDA toolkit is found" ON)
if(LEAT_CUDA)
  find_package(CUDAToolkit 12.0 QUIET)
endif()
if(NOT LEAT_CUDA OR NOT CUDAToolkit_FOUND)
  message(STATUS "Leat is built without CUDA")
  target_sources(leat_objects PRIVATE gpu/absent.c)
  return()
endif()
set(LEAT_HAVE_CUDA ON)

# The kernel's text, as the bytes of an array.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS gpu/pack.ptx)
file(READ gpu/pack.ptx ptx HEX)
string(REGEX REPLACE "(..)" "0x\\1," ptx "${ptx}")
file(CONFIGURE OUTPUT generated/pack_ptx.inc CONTENT "${ptx}\n")

file(GLOB gpu_sources CONFIGURE_DEPENDS gpu/*.c)
list(FILTER gpu_sources EXCLUDE REGEX "/gpu/absent\\.c$")
target_sources(leat_objects PRIVATE ${gpu_sources})
list(TRANSFORM CUDAToolkit_INCLUDE_DIRS PREPEND -isystem OUTPUT_VARIABLE toolkit_includes)
set_source_files_properties(${gpu_sources} PROPERTIES
  COMPILE_OPTIONS "${toolkit_includes}" INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR}/generated)
