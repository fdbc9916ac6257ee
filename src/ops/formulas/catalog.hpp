// Every formula of a sweep. The host knows one by its index here.
#pragma once

#include "ops/formulas/class_losses.hpp"
#include "ops/formulas/element_losses.hpp"
#include "ops/formulas/norms.hpp"
#include "ops/formulas/pointwise.hpp"

namespace samebits::detail {

using RowFormulas =
    Types<Total<Copy>, RowStatistics, RunningStatistics, StoredDeviation, NormGradientSums,
          RmsGradientSums, SoftmaxFactors, ExpectedGradient<false>, ExpectedGradient<true>,
          LogSumExpShares, IndexCrossEntropy, SoftCrossEntropy, Total<SoftTarget>, WeightedMean,
          Total<LossValue<SquaredError>>, Total<LossValue<SmoothAbsoluteError>>,
          Total<LossValue<HuberError>>, Total<LossValue<BinaryCrossEntropy>>,
          Total<LossValue<LogitCrossEntropy>>, Total<NotProbabilities>>;

using LayerElementFormulas =
    Types<Copy, Normalized, NormGradient, ScaledGradient, Probability, LogProbability,
          SoftmaxGradient, LogSoftmaxGradient, LogSumExpGradient, TargetLoss, RowFactor,
          LikelihoodGradient, IndexCrossEntropyGradient, SoftCrossEntropyGradient,
          LossValue<SquaredError>, LossValue<SmoothAbsoluteError>, LossValue<HuberError>,
          LossValue<BinaryCrossEntropy>, LossValue<LogitCrossEntropy>, LossGradient<SquaredError>,
          LossGradient<SmoothAbsoluteError>, LossGradient<HuberError>,
          LossGradient<BinaryCrossEntropy>, LossGradient<LogitCrossEntropy>,
          LossGradient<BinaryCrossEntropy, true>, LossGradient<LogitCrossEntropy, true>>;

template <class... A, class... B>
Types<A..., B...> concatenated(Types<A...>, Types<B...>);

using ElementFormulas = decltype(concatenated(LayerElementFormulas{}, pointwise::Functions{}));

}  // namespace samebits::detail
