// The pointwise functions, as element formulas. docs/pointwise.md fixes their arithmetic.
#pragma once

#include "ops/formulas/formula.hpp"
#include "ops/trigonometry.hpp"

namespace samebits::detail::pointwise {

/// The type that a function works in: the result's accumulator, the next wider type than the
/// result's, or float64.
enum class Precision : std::uint8_t { accumulator, wider, float64 };

/// Makes an element formula of a function `of` with so many arguments.
template <class Function, int Inputs, Precision ThePrecision>
struct Formula {  // NOLINT(bugprone-crtp-constructor-accessibility): it has only static members
  static constexpr int kInputs = Inputs;
  static constexpr Precision kPrecision = ThePrecision;

  template <class T>
  static SAMEBITS_SHARED T apply(const Numbers<T, Inputs>& in) {
    if constexpr (Inputs == 1) return static_cast<T>(Function::of(in.at[0]));
    if constexpr (Inputs == 2) return Function::of(in.at[0], in.at[1]);
    if constexpr (Inputs == 3) return Function::of(in.at[0], in.at[1], in.at[2]);
    if constexpr (Inputs == 4) return Function::of(in.at[0], in.at[1], in.at[2], in.at[3]);
  }
};

// (1 + tanh(u)) / 2 is the logistic function of 2u, which keeps the negative tail accurate.
inline constexpr double kGeluLinear = 0x1.9884533d43651p0, kGeluCubic = kGeluLinear * 0.044715;

template <class T>
SAMEBITS_SHARED Logistic<T> gelu_gate(T x) {
  return Logistic<T>(x * std::fma(x * x, T(kGeluCubic), T(kGeluLinear)));
}

struct Exp : Formula<Exp, 1, Precision::wider> {
  static constexpr const char* kName = "exp";
  template <class T>
  static SAMEBITS_SHARED T of(T x) {
    return exp_of_any(x);
  }
};

struct Exp2 : Formula<Exp2, 1, Precision::wider> {
  static constexpr const char* kName = "exp2";
  template <class T>
  static SAMEBITS_SHARED T of(T x) {
    return power_of_two(x);
  }
};

struct Expm1 : Formula<Expm1, 1, Precision::wider> {
  static constexpr const char* kName = "expm1";
  template <class T>
  static SAMEBITS_SHARED T of(T x) {
    const T held = pick(x < -50, T{-50}, pick(x > 50, T{0}, x));
    return pick(x > 50, exp_of_any(x), pick(x == 0, x, exp_less_one(held)));
  }
};

struct Log : Formula<Log, 1, Precision::wider> {
  static constexpr const char* kName = "log";
  template <class T>
  static SAMEBITS_SHARED T of(T x) {
    return logarithm(x);
  }
};

struct Log2 : Formula<Log2, 1, Precision::wider> {
  static constexpr const char* kName = "log2";
  template <class T>
  static SAMEBITS_SHARED T of(T x) {
    return logarithm<T, false>(x);
  }
};

struct Log1p : Formula<Log1p, 1, Precision::wider> {
  static constexpr const char* kName = "log1p";
  template <class T>
  static SAMEBITS_SHARED T of(T x) {
    return pick((x == 0) | (x == kInfinity<T>), x, log_of_one_plus(x));
  }
};

struct Pow : Formula<Pow, 2, Precision::float64> {
  static constexpr const char* kName = "pow";
  template <class T>
  static SAMEBITS_SHARED T of(T x, T y) {
    return power(x, y);
  }
};

struct Sqrt : Formula<Sqrt, 1, Precision::accumulator> {
  static constexpr const char* kName = "sqrt";
  template <class T>
  static SAMEBITS_SHARED T of(T x) {
    return std::sqrt(x);
  }
};

struct Rsqrt : Formula<Rsqrt, 1, Precision::wider> {
  static constexpr const char* kName = "rsqrt";
  template <class T>
  static SAMEBITS_SHARED T of(T x) {
    return 1 / std::sqrt(x);
  }
};

struct Sin : Formula<Sin, 1, Precision::float64> {
  static constexpr const char* kName = "sin";
  static SAMEBITS_SHARED double of(double x) { return sine(x); }
};

struct Cos : Formula<Cos, 1, Precision::float64> {
  static constexpr const char* kName = "cos";
  static SAMEBITS_SHARED double of(double x) { return cosine(x); }
};

struct Tanh : Formula<Tanh, 1, Precision::wider> {
  static constexpr const char* kName = "tanh";
  template <class T>
  static SAMEBITS_SHARED T of(T x) {
    const T e = exp_less_one(-2 * pick(std::abs(x) > 25, T{25}, std::abs(x)));
    return with_sign_of(x, e / (e + 2));
  }
};

struct Erf : Formula<Erf, 1, Precision::wider> {
  static constexpr const char* kName = "erf";
  template <class T>
  static SAMEBITS_SHARED T of(T x) {
    return error_function(x);
  }
};

struct Sigmoid : Formula<Sigmoid, 1, Precision::wider> {
  static constexpr const char* kName = "sigmoid";
  template <class T>
  static SAMEBITS_SHARED T of(T x) {
    return Logistic<T>(x).rising;
  }
};

struct Silu : Formula<Silu, 1, Precision::wider> {
  static constexpr const char* kName = "silu";
  template <class T>
  static SAMEBITS_SHARED T of(T x) {
    return x * Logistic<T>(x).rising;
  }
};

struct Gelu : Formula<Gelu, 1, Precision::wider> {
  static constexpr const char* kName = "gelu";
  template <class T>
  static SAMEBITS_SHARED T of(T x) {
    return x * Normal<T>(x).below;
  }
};

struct GeluTanh : Formula<GeluTanh, 1, Precision::wider> {
  static constexpr const char* kName = "gelu_tanh";
  template <class T>
  static SAMEBITS_SHARED T of(T x) {
    return x * gelu_gate(x).rising;
  }
};

struct Softplus : Formula<Softplus, 3, Precision::wider> {
  static constexpr const char* kName = "softplus";
  template <class T>
  static SAMEBITS_SHARED T of(T x, T beta, T threshold) {
    const T z = x * beta;
    const T soft = pick(z > 0, z, T{0}) + log_of_one_plus(exp_decay(-std::abs(z)));
    return pick(z <= threshold, soft / beta, x);
  }
};

struct TanhGradient : Formula<TanhGradient, 2, Precision::accumulator> {
  static constexpr const char* kName = "tanh_backward";
  template <class T>
  static SAMEBITS_SHARED T of(T grad, T y) {
    return grad * std::fma(-y, y, T{1});
  }
};

struct SigmoidGradient : Formula<SigmoidGradient, 2, Precision::accumulator> {
  static constexpr const char* kName = "sigmoid_backward";
  template <class T>
  static SAMEBITS_SHARED T of(T grad, T y) {
    return grad * (1 - y) * y;
  }
};

struct SiluGradient : Formula<SiluGradient, 2, Precision::wider> {
  static constexpr const char* kName = "silu_backward";
  template <class T>
  static SAMEBITS_SHARED T of(T grad, T x) {
    const Logistic<T> gate(x);
    return grad * (gate.rising * std::fma(x, gate.falling, T{1}));
  }
};

struct GeluGradient : Formula<GeluGradient, 2, Precision::wider> {
  static constexpr const char* kName = "gelu_backward";
  template <class T>
  static SAMEBITS_SHARED T of(T grad, T x) {
    const Normal<T> normal(x);
    return grad * std::fma(x * T(0x1.9884533d43651p-2), normal.bell, normal.below);
  }
};

struct GeluTanhGradient : Formula<GeluTanhGradient, 2, Precision::wider> {
  static constexpr const char* kName = "gelu_tanh_backward";
  template <class T>
  static SAMEBITS_SHARED T of(T grad, T x) {
    const Logistic<T> gate = gelu_gate(x);
    const T slope = std::fma(x * x, T(3 * kGeluCubic), T(kGeluLinear));
    return grad * (gate.rising * std::fma(x * gate.falling, slope, T{1}));
  }
};

struct SoftplusGradient : Formula<SoftplusGradient, 4, Precision::wider> {
  static constexpr const char* kName = "softplus_backward";
  template <class T>
  static SAMEBITS_SHARED T of(T grad, T x, T beta, T threshold) {
    return pick(x * beta > threshold, grad, grad * Logistic<T>(x * beta).rising);
  }
};

struct MultiplyAdd : Formula<MultiplyAdd, 4, Precision::accumulator> {
  static constexpr const char* kName = "multiply_add";
  template <class T>
  static SAMEBITS_SHARED T of(T x, T a, T b, T scale) {
    return std::fma(scale, a * b, x);
  }
};

struct DivideAdd : Formula<DivideAdd, 4, Precision::accumulator> {
  static constexpr const char* kName = "divide_add";
  template <class T>
  static SAMEBITS_SHARED T of(T x, T a, T b, T scale) {
    return std::fma(scale, a / b, x);
  }
};

struct Lerp : Formula<Lerp, 3, Precision::accumulator> {
  static constexpr const char* kName = "lerp";
  template <class T>
  static SAMEBITS_SHARED T of(T start, T end, T weight) {
    const bool is_near = std::abs(weight) < T{0.5};
    return std::fma(pick(is_near, weight, weight - 1), end - start, pick(is_near, start, end));
  }
};

using Functions =
    Types<Exp, Exp2, Expm1, Log, Log2, Log1p, Pow, Sqrt, Rsqrt, Sin, Cos, Tanh, Erf, Sigmoid, Silu,
          Gelu, GeluTanh, Softplus, TanhGradient, SigmoidGradient, SiluGradient, GeluGradient,
          GeluTanhGradient, SoftplusGradient, MultiplyAdd, DivideAdd, Lerp>;

}  // namespace samebits::detail::pointwise
