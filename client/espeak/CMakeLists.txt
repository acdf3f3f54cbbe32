file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(phonocache-espeak ${sources})
target_link_libraries(phonocache-espeak PRIVATE client_phonemes PkgConfig::ESPEAK ${CMAKE_DL_LIBS})
install(TARGETS phonocache-espeak DESTINATION ${program_dir})
