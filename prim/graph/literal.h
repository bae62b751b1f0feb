// Numbers, words, strings and lists of them, as signatures and programs write them.
#pragma once

#include "prim/graph/call.h"

bool sp_accept_dtype(sp_lexer *lexer, sp_dtype *dtype);
bool sp_accept_simple_literal(sp_lexer *lexer, sp_arg *literal);
sp_arg sp_parse_literal(sp_lexer *lexer);
// Reals are written with just the digits that a float needs, if `single`.
void sp_write_literal(sp_text *text, const sp_arg *literal, bool single);
