/* Layouts whose lines have a syntax of their own. */
#pragma once

#include "splitter.h"

line_form line_form_colon, line_form_ita, line_form_festvox, line_form_baker;
