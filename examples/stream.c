/* Replaces each float x of an array in main memory by 1 + x + x^2 + ... + x^DEGREE.

   While the SPU computes in one buffer, DMA empties and refills the other. */
#include <spu_intrinsics.h>
#include <spu_mfcio.h>

#ifndef DEGREE
#define DEGREE 8
#endif
#define CHUNK_BYTES 16384
#define VECTORS (CHUNK_BYTES / 16)
#define AT_ONCE 8 /* Independent chains, to hide the six cycles of a multiply-add. */

static vec_float4 buffers[2][VECTORS] __attribute__((aligned(128)));

static void compute(vec_float4 *x)
{
    const vec_float4 one = spu_splats(1.0f);
    for (vec_float4 *end = x + VECTORS; x < end; x += AT_ONCE) {
        vec_float4 sums[AT_ONCE];
#pragma GCC unroll 8
        for (int i = 0; i < AT_ONCE; i++)
            sums[i] = spu_add(x[i], one);
#pragma GCC unroll 64
        for (int power = 1; power < DEGREE; power++)
#pragma GCC unroll 8
            for (int i = 0; i < AT_ONCE; i++)
                sums[i] = spu_madd(sums[i], x[i], one);
#pragma GCC unroll 8
        for (int i = 0; i < AT_ONCE; i++)
            x[i] = sums[i];
    }
}

static void await(unsigned tags)
{
    mfc_write_tag_mask(tags);
    mfc_read_tag_status_all();
}

/* Each buffer has the tag of its number. */
int main(unsigned long long address, unsigned long long chunks)
{
    mfc_get(buffers[0], address, CHUNK_BYTES, 0, 0, 0);
    for (unsigned chunk = 0; chunk < chunks; chunk++, address += CHUNK_BYTES) {
        unsigned now = chunk % 2, next = 1 - now;
        /* The fence holds this get back until the buffer's put has ended. */
        if (chunk + 1 < chunks)
            mfc_getf(buffers[next], address + CHUNK_BYTES, CHUNK_BYTES, next, 0, 0);
        await(1 << now);
        compute(buffers[now]);
        mfc_put(buffers[now], address, CHUNK_BYTES, now, 0, 0);
    }
    await(3);
    return 0;
}
