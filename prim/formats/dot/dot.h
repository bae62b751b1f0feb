#pragma once

#include "prim/formats/text/text.h"

// Graphviz: a cluster for each composite, and types on the edges.
void sp_print_dot(sp_printer *printer);
