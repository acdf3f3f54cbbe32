add_layer(test_support support PUBLIC proto PkgConfig::CMOCKA)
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
  add_c_test(${source} daemon_core)
endforeach()

# These use the shared library, as a user's program would.
file(GLOB integration_tests CONFIGURE_DEPENDS integration/*.c)
foreach(source IN LISTS integration_tests)
  add_c_test(${source} phonocache_shared)
endforeach()

add_executable(example_store ../examples/store.c)
target_link_libraries(example_store PRIVATE phonocache_static)

add_executable(print_manifest tools/print_manifest.c)
target_link_libraries(print_manifest PRIVATE cli)
