// Reading cells of any type and strides, and summing pairs of doubles. Every other file follows this one.
//
// Defined before it: TYPES and WEIGHT_TYPES, each with a bit for every type that occurs, and OMIT.

using Row = long long;
using Bits = unsigned long long;

constexpr int THREADS = 256;  // in a thread block, unless a kernel has launch bounds
constexpr int BATCH = 8;      // loads that a thread has in flight
constexpr bool WEIGHED = WEIGHT_TYPES || OMIT;  // whether any row may have a weight other than 1

// A type is one of these, plus log2 of its size in bytes.
enum Kind { UNSIGNED = 0, SIGNED = 4, FLOAT = 8, BFLOAT = 12 };

struct Column {
    const char* address;
    long long stride, type;
};

// A layout is an array of Columns: fweights and aweights, whose address may be null, and then the data.
enum { FWEIGHTS, AWEIGHTS, DATA };

__device__ inline double not_a_number() { return __longlong_as_double(0x7ff8000000000000); }

// CuPy compiles with -ftz, under which a plain cast would turn subnormal floats into zeros.
__device__ inline double widen(float value) {
    double wide;
    asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(value));
    return wide;
}

// Whether `type`, one of `types`, is among the `wanted`. Mostly the compiler can tell.
template <int types>
__device__ inline bool is_among(int type, int wanted) {
    return (types & wanted) && (!(types & ~wanted) || (wanted >> type & 1));
}

// Loading is apart from decoding, which would wait for the memory.
template <int types = TYPES>
__device__ inline Bits load(const char* cell, int type) {
    if (is_among<types>(type, 0x8888)) return __ldg((const Bits*)cell);
    if (is_among<types>(type, 0x4444)) return __ldg((const unsigned*)cell);
    if (is_among<types>(type, 0x2222)) return __ldg((const unsigned short*)cell);
    return __ldg((const unsigned char*)cell);
}

template <int types = TYPES>
__device__ inline double decode(Bits bits, int type) {
    if (is_among<types>(type, 8 << FLOAT)) return __longlong_as_double(bits);
    if (is_among<types>(type, 4 << FLOAT)) return widen(__uint_as_float(bits));
    if (is_among<types>(type, 2 << BFLOAT)) return widen(__uint_as_float(bits << 16));
    if (is_among<types>(type, 2 << FLOAT)) {
        float value;
        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((unsigned short)bits));
        return value;
    }
    if (is_among<types>(type, 15 << UNSIGNED)) return bits;
    const int spare = 64 - (8 << (type - SIGNED));
    return (long long)(bits << spare) >> spare;
}

template <int types = TYPES>
__device__ inline double cell(const Column& column, Row row) {
    return decode<types>(load<types>(column.address + row * column.stride, column.type), column.type);
}

// visit(row, value) for the BATCH rows first, first + step, ..., as far as they are before `stop`.
template <class Visit>
__device__ inline void visit_batch(const Column& column, Row first, Row step, Row stop, Visit visit) {
    Bits bits[BATCH];
#pragma unroll
    for (int k = 0; k < BATCH; k++)
        if (first + k * step < stop)
            bits[k] = load(column.address + (first + k * step) * column.stride, column.type);
#pragma unroll
    for (int k = 0; k < BATCH; k++)
        if (first + k * step < stop) visit(first + k * step, decode(bits[k], column.type));
}

// A thread's share of a table whose thread blocks each take `across` columns, a power of two.
struct Share {
    int column;
    Row first, step;
    __device__ Share(int across)
        : column(blockIdx.x * across + threadIdx.x % across),
          first(Row(blockIdx.y) * (THREADS / across) + threadIdx.x / across),
          step(Row(gridDim.y) * (THREADS / across)) {}
};

// A row's frequency f, precision a and weight w = f a.
struct Weight {
    double f = 1.0, a = 1.0, w = 1.0;
    __device__ Weight(const Column* __restrict__ layout, Row row) {
        if (!WEIGHT_TYPES) return;
        if (layout[FWEIGHTS].address) f = cell<WEIGHT_TYPES>(layout[FWEIGHTS], row);
        if (layout[AWEIGHTS].address) a = cell<WEIGHT_TYPES>(layout[AWEIGHTS], row);
        w = f == 0.0 || a == 0.0 ? 0.0 : f * a;
    }
    __device__ bool is_bad() const { return f < 0.0 || a < 0.0 || isinf(w); }
};

// A rounded sum, and what rounding dropped.
struct Pair {
    double high, low;
};

__device__ inline Pair two_sum(double a, double b) {
    const double rounded = a + b, b_part = rounded - a;
    return {rounded, (a - (rounded - b_part)) + (b - b_part)};
}

__device__ inline Pair operator+(Pair a, Pair b) {
    const Pair sum = two_sum(a.high, b.high);
    return {sum.high, sum.low + (a.low + b.low)};
}

__device__ inline Pair operator*(Pair a, Pair b) {
    const double product = a.high * b.high;
    return {product, fma(a.high, b.low, fma(a.low, b.high, fma(a.high, b.high, -product)))};
}

// The first `across` threads get the sum over the threads that share their column. The order is fixed.
template <class Sum>
__device__ inline Sum sum_threads(Sum own, int across) {
    __shared__ Sum sums[THREADS];
    sums[threadIdx.x] = own;
    for (int half = THREADS / 2; half >= across; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) sums[threadIdx.x] = own = own + sums[threadIdx.x + half];
    }
    return own;
}

// totals[j] = the sum of parts[:, j], with a thread block for each j.
template <class Sum>
__device__ inline void sum_parts(const Sum* parts, Row count, Sum* totals) {
    Sum own = {};
    for (Row k = threadIdx.x; k < count; k += THREADS) own = own + parts[k * gridDim.x + blockIdx.x];
    own = sum_threads(own, 1);
    if (threadIdx.x == 0) totals[blockIdx.x] = own;
}
