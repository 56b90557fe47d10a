/* The innermost loops of estimate_loops.pyx. They are in C for the pragmas that have them vectorized, and have an exp
   of their own, since the C library's is a call for each value. */

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* A wheel must run on any machine, so the loader picks among copies of a function for each width of vector. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && __GNUC__ >= 12
#define FOR_EACH_CPU __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define FOR_EACH_CPU
#endif

/* Right to 1e-14 of itself. It is 2 to a whole power, times a Taylor series for the rest. */
static inline double inline_exp(double x) {
    /* Adding this rounds to a whole number, and leaves that, with a double's bias, in the lowest bits. */
    const double shift = 0x1.8p52 + 1023;
    x = __builtin_fabs(x) > 700 ? __builtin_copysign(700, x) : x;
    double power = x * 1.4426950408889634 + shift, whole = power - shift;
    double rest = x - whole * 6.93147180369123816490e-01 - whole * 1.90821492927058770002e-10;
    uint64_t bits;
    memcpy(&bits, &power, 8);
    bits <<= 52;
    memcpy(&power, &bits, 8);

    /* The even and the odd terms are two short chains, which run side by side. */
    double square = rest * rest, even = 1. / 3628800, odd = 1. / 39916800;
    even = even * square + 1. / 40320, odd = odd * square + 1. / 362880;
    even = even * square + 1. / 720, odd = odd * square + 1. / 5040;
    even = even * square + 1. / 24, odd = odd * square + 1. / 120;
    even = even * square + 1. / 2, odd = odd * square + 1. / 6;
    even = even * square + 1, odd = odd * square + 1;
    return power * (even + rest * odd);
}

/* Turn logits into chances, in place. */
FOR_EACH_CPU static void apply_expit(double* values, ptrdiff_t count) {
#pragma omp simd
    for (ptrdiff_t i = 0; i < count; i++) values[i] = 1 / (1 + inline_exp(-values[i]));
}

/* The gradient and the curvature of a logistic regression's log likelihood. */
typedef struct {
    double intercept_gradient, slope_gradient, intercept, mixed, slope;
} Derivatives;

/* It also writes each bin's chance. */
FOR_EACH_CPU static Derivatives differentiate(
    double intercept, double slope, const double* logits, const double* negatives, const double* positives,
    double* chances, ptrdiff_t count
) {
    double g0 = 0, g1 = 0, h0 = 0, h1 = 0, h2 = 0;
#pragma omp simd reduction(+ : g0, g1, h0, h1, h2)
    for (ptrdiff_t i = 0; i < count; i++) {
        double logit = logits[i], chance = 1 / (1 + inline_exp(-intercept - slope * logit));
        double expected = (negatives[i] + positives[i]) * chance;
        double residual = positives[i] - expected, variance = expected * (1 - chance);
        chances[i] = chance;
        g0 += residual, g1 += residual * logit;
        h0 += variance, h1 += variance * logit, h2 += variance * logit * logit;
    }
    return (Derivatives){g0, g1, h0, h1, h2};
}

/* The expected labels of some entries, and of their sum of factors over the positives: the variance that the labels
   give it, and what a change in the slice's intercept or slope does to it. */
typedef struct {
    double negatives, positives, noise, intercept_effect, slope_effect;
} Outcomes;

/* It also writes what a change in each entry's logit does to that sum. */
FOR_EACH_CPU static Outcomes sum_outcomes(
    const double* chances, const double* logits, const double* factors, const double* weights, const double* squares,
    double* effects, ptrdiff_t count
) {
    double negatives = 0, positives = 0, noise = 0, intercept = 0, slope = 0;
#pragma omp simd reduction(+ : negatives, positives, noise, intercept, slope)
    for (ptrdiff_t i = 0; i < count; i++) {
        double chance = chances[i], spread = factors[i] * chance * (1 - chance), effect = spread * weights[i];
        negatives += weights[i] * (1 - chance), positives += weights[i] * chance;
        noise += factors[i] * spread * squares[i];
        intercept += effect, slope += effect * logits[i];
        effects[i] = effect;
    }
    return (Outcomes){negatives, positives, noise, intercept, slope};
}

/* The sum of the values in unflagged bins, and that in flagged ones. */
FOR_EACH_CPU static void sum_sides(const int32_t* bins, const double* values, ptrdiff_t count, double* sums) {
    double unflagged = 0, flagged = 0;
#pragma omp simd reduction(+ : unflagged, flagged)
    for (ptrdiff_t i = 0; i < count; i++) {
        double part = values[i] * (bins[i] & 1);
        flagged += part, unflagged += values[i] - part;
    }
    sums[0] = unflagged, sums[1] = flagged;
}
