/* For a program without Python inside: has _follow/definitions.py read a source file. */
#pragma once

#include "builds.h"

definition_reader definitions_ask_python;
