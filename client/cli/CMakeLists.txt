add_layer(cli . PUBLIC client_builder client_transfer client_formats)

add_executable(phonocache main.c)
target_link_libraries(phonocache PRIVATE cli)
install(TARGETS phonocache DESTINATION ${program_dir})
