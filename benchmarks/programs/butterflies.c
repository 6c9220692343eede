/* Five rounds of butterflies on 32 vectors: a loop of some 300 instructions that is short of registers. */
#include <spu_intrinsics.h>

#define POINTS 32
#define UNROLLED _Pragma("GCC unroll 32")

void transform(vec_float4 *to, const vec_float4 *from, const vec_float4 *factors, int rows)
{
    while (rows-- > 0) {
        vec_float4 point[POINTS];
        UNROLLED for (int n = 0; n < POINTS; n++)
            point[n] = *from++;
        UNROLLED for (int round = 0; round < 5; round++) {
            const vec_float4 factor = *factors++;
            UNROLLED for (int pair = 0; pair < POINTS / 2; pair++) {
                int span = 1 << round, low = pair / span * 2 * span + pair % span;
                vec_float4 turned = spu_rlqwbyte(point[low + span], 8);
                point[low + span] = spu_nmsub(turned, factor, point[low]);
                point[low] = spu_madd(turned, factor, point[low]);
            }
        }
        UNROLLED for (int n = 0; n < POINTS; n++)
            *to++ = point[n];
    }
}
