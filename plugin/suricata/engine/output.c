// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/compat.h"

#include "suricata/engine/output.h"

struct output {
    OutputJsonCtx *eve;
    OutputJsonThreadCtx *writer; /* made at the first record: a threaded output opens a file */
};

static WEIR_VECTOR(struct output) outputs;
static OutputInitSubFunc open_alerts;
static void (*close_alerts)(OutputCtx *);
static void (*on_closing)(void);

/* Suricata closes an output's alert type just before the output itself. */
static void on_close(OutputCtx *alerts)
{
    on_closing();
    while (outputs.count)
        FreeEveThreadCtx(outputs.items[--outputs.count].writer);
    close_alerts(alerts);
}

static OutputInitResult on_open(SCConfNode *settings, OutputCtx *eve)
{
    OutputInitResult result = open_alerts(settings, eve);
    bool known = outputs.count && outputs.items[outputs.count - 1].eve == eve->data;

    if (result.ok && result.ctx && !known &&
        WEIR_PUSH(outputs, (struct output){.eve = eve->data})) {
        close_alerts = result.ctx->DeInit;
        result.ctx->DeInit = on_close;
    }
    return result;
}

void weir_output_register(void (*closing)(void))
{
    OutputModule *module = OutputGetModuleByConfName("eve-log.alert");

    if (!module)
        return;
    on_closing = closing;
    open_alerts = module->InitSubFunc;
    module->InitSubFunc = on_open;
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
