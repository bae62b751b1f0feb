// The files of lower/runtime/, as text. cmake/Embed.cmake defines these.
#pragma once

extern const char sp_source_target_h[], sp_source_vector_h[], sp_source_narrow_h[],
    sp_source_wide_h[], sp_source_lanewise_h[], sp_source_sine_h[], sp_source_functions_h[],
    sp_source_matmul_h[], sp_source_cores_h[], sp_source_cores_c[], sp_source_elements_h[],
    sp_source_lines_c[], sp_source_plan_h[], sp_source_plan_c[], sp_source_entry_h_in[],
    sp_source_entry_c_in[];
