// The XDMF file, which describes a result's samples to ParaView.
#pragma once

#include "output/grid.h"

// The samples are in the HDF5 file `file_name`, in the same directory. The caller frees the text.
char *xdmf_create_document(const OutputGrid *grid, const char *file_name);
