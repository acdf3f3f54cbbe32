add_layer(test_support support PUBLIC proto_record proto_wire PkgConfig::CMOCKA)
target_compile_definitions(test_support PUBLIC PHONOCACHED="$<TARGET_FILE:phonocached>"
                                               DOCS="${PROJECT_SOURCE_DIR}/docs")
if(PHONOCACHE_SANITIZE)
  target_compile_definitions(test_support PUBLIC SANITIZED)
endif()

function(add_c_test source)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(${name} PRIVATE test_support ${ARGN})
  add_dependencies(${name} phonocached)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 300)
endfunction()

file(GLOB unit_tests CONFIGURE_DEPENDS unit/*.c)
foreach(source IN LISTS unit_tests)
  add_c_test(${source} daemon_operations)
endforeach()

# These use the shared library, as a user's program would.
file(GLOB integration_tests CONFIGURE_DEPENDS integration/*.c)
foreach(source IN LISTS integration_tests)
  add_c_test(${source} phonocache_shared)
endforeach()

add_executable(example_store ../examples/store.c)
target_link_libraries(example_store PRIVATE phonocache_static)

add_executable(print_manifest tools/print_manifest.c)
target_link_libraries(print_manifest PRIVATE client_manifest)

add_executable(bare_loop tools/bare_loop.c)
target_link_libraries(bare_loop PRIVATE proto_base Threads::Threads)

file(GLOB fuzz_targets CONFIGURE_DEPENDS fuzz/*.c)
add_custom_target(fuzzers)
foreach(source IN LISTS fuzz_targets)
  get_filename_component(name ${source} NAME_WE)
  if(PHONOCACHE_SANITIZE MATCHES "fuzzer")
    add_executable(fuzz_${name} ${source})
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz_${name} OBJECT ${source})
  endif()
  target_link_libraries(fuzz_${name} PRIVATE client_formats client_manifest client_phonemes client_remote proto_wire)
  add_dependencies(fuzzers fuzz_${name})
endforeach()

foreach(name allocation_faults disk_faults old_kernel)
  add_library(${name} MODULE tools/${name}.c)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endforeach()

# This is called before a sanitizer has started. Only as part of the program does it come before the sanitizer's malloc().
set_source_files_properties(tools/allocation_faults.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
target_link_libraries(allocation_faults PRIVATE ${CMAKE_DL_LIBS})
target_sources(test_library_allocations PRIVATE tools/allocation_faults.c)
target_include_directories(test_library_allocations PRIVATE tools)
target_link_libraries(test_library_allocations PRIVATE ${CMAKE_DL_LIBS})

add_library(older_tsan OBJECT tools/older_tsan.c)
if(PHONOCACHE_SANITIZE STREQUAL thread)
  target_sources(phonocached PRIVATE $<TARGET_OBJECTS:older_tsan>)
  target_link_options(phonocached PRIVATE LINKER:--wrap=openat)
endif()
