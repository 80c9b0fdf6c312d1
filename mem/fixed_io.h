/* Fixed buffers for long reads and writes of files. A call that gets none is made the plain way, in
 * which the kernel copies the data or pins it for that call alone. */
#ifndef LEAT_MEM_FIXED_IO_H
#define LEAT_MEM_FIXED_IO_H

#include "runtime/file_call.h"

extern const struct buffer_lender fixed_buffer_lender;

#endif
