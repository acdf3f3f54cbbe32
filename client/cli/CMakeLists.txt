file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/cli/main.c$")
add_library(cli STATIC ${sources})
target_include_directories(cli PUBLIC .)
target_link_libraries(cli PUBLIC client)

add_executable(phonocache main.c)
target_link_libraries(phonocache PRIVATE cli)
install(TARGETS phonocache DESTINATION ${program_dir})
