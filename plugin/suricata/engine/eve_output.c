// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/eve_output.h"

struct output {
    OutputJsonCtx *eve;
    OutputJsonThreadCtx *writer; /* made at the first record: a threaded output opens a file */
};

static WEIR_VECTOR(struct output) outputs;

bool weir_output_add(OutputJsonCtx *eve)
{
    bool known = outputs.count && outputs.items[outputs.count - 1].eve == eve;

    return !known && WEIR_PUSH(outputs, (struct output){.eve = eve});
}

void weir_output_close(void)
{
    while (outputs.count)
        FreeEveThreadCtx(outputs.items[--outputs.count].writer);
}

bool weir_output_exists(void)
{
    return outputs.count > 0;
}

static bool write_to(struct output *output, json_t *record)
{
    static ThreadVars nobody;
    /* Suricata adds the sensor's name, which may differ between outputs. */
    json_auto_t *copy = json_copy(record);

    if (!output->writer)
        output->writer = CreateEveThreadCtx(&nobody, output->eve);
    if (!output->writer || !copy)
        return false;
    MemBufferReset(output->writer->buffer);
    OutputJSONBuffer(copy, output->writer->file_ctx, &output->writer->buffer);
    return true;
}

bool weir_output_write(json_t *record)
{
    bool written = false;

    for (size_t i = 0; i < outputs.count; i++)
        written |= write_to(&outputs.items[i], record);
    return written;
}
