// Copying rows of floats as plain words, and noticing those that are too large or not finite.
//
// shelf.py defines WORD_BYTES, the most that the rows' addresses and length allow.

template <int bytes> struct Words { using Word = unsigned short; };
template <> struct Words<4> { using Word = unsigned; };
template <> struct Words<8> { using Word = Bits; };
template <> struct Words<16> { using Word = ulonglong2; };
using Word = Words<WORD_BYTES>::Word;

// Adding `gap` to the magnitude of a float carries into its sign bit if it has reached the limit.
__device__ inline Bits excess(Bits word, Bits signs, Bits gap) { return ((word & ~signs) + gap) & signs; }

__device__ inline Bits excess(ulonglong2 word, Bits signs, Bits gap) {
    return excess(word.x, signs, gap) | excess(word.y, signs, gap);
}

// `count` words, from rows of `length` that are `pitch` apart. `signs` and `gap` repeat for each float.
extern "C" __global__ void shelve_rows(const Word* __restrict__ rows, Row count, Row length, Row pitch,
                                       Word* __restrict__ shelf, Bits signs, Bits gap, int* refused) {
    const unsigned first = blockIdx.x * BATCH * THREADS + threadIdx.x;
    Word words[BATCH];
#pragma unroll
    for (int k = 0; k < BATCH; k++) {
        const unsigned place = first + k * THREADS, row = length == pitch ? 0 : place / unsigned(length);
        if (place < count) words[k] = rows[place + row * (pitch - length)];
    }
#pragma unroll
    for (int k = 0; k < BATCH; k++)
        if (first + k * THREADS < count) {
            shelf[first + k * THREADS] = words[k];
            if (excess(words[k], signs, gap)) *refused = 1;
        }
}
