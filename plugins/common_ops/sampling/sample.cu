// From logits to a token in one launch.
//
// The token is the one with the best noisy score among those that stay, so the cut itself need not
// be found. Take the best-scored token and weigh those with larger logits. If it stays, it is the
// answer. If not, nothing at or below its logit stays, so try again above it. Each try is a fair
// draw from what is left, so there are few.
//
// With a small k, one pass over the row finds a shortlist that holds every token that can stay, and
// they are all judged at once. Otherwise each try reads the row again.
//
// A token must not depend on how its row is shared out, but a rounded sum does. So such sums decide
// only clear cases, and the others are tried again with masses summed as integers.
#include "sampling/shortlist.cuh"
#include "sampling/tries.cuh"

namespace common_ops::gpu {
namespace {

using namespace sampling;

template <class T>
__device__ int32_t find_largest(Team& team, const Logits<T>& logits,
                                typename Logits<T>::Batch first) {
  float top = -INFINITY;
  uint32_t place = 0;
  logits.for_each_batch(first, [&](const auto& batch, uint32_t) {
    const float largest = batch.largest();
    // Few batches hold a new best for the warp, and only those are searched.
    if (!__any_sync(kWholeWarp, largest > top)) return;
    top = value_of_key(warp_max(rank_key(largest)));
    place = ~0U;
    batch.for_each(
        [&](float logit, uint32_t column) { place = min(place, logit == top ? column : ~0U); });
  });
  cluster::wait();
  const uint4 mine{top > -INFINITY ? rank_key(top) : 0, place};
  return Best{team.reduce(mine,
                          [](uint4 words) {
                            const Choice best = warp_best({words.x, words.y});
                            return uint4{best.key, best.place};
                          })}
      .token();
}

__device__ RowIndex row_of_block() { return {blockIdx.x >> (__ffs(cluster::size()) - 1), 0}; }

// Serves any settings. It is kept apart so that its registers don't slow the shortlist down.
template <class T>
__device__ __noinline__ int32_t draw_from_row(const Arguments& arguments, Shared& shared,
                                              unsigned blocks) {
  const RowIndex row = row_of_block();
  Team team(shared.team, blocks);
  const Logits<T> logits(arguments.problem, row, team);
  Rule rule(arguments, row.outer, real_of(arguments.problem.temperature, row.outer));
  RowTokens<T> tokens(logits, shared);
  const uint4 words = tokens.survey(logits.start(0), rule.coldness(), rule.limits_mass()).words();
  const Survey survey = Survey::from(
      team.reduce(words, [&](uint4 mine) { return Survey::in_warp(mine, rule.coldness()); }));
  rule.set_top(survey.top);
  const double rough = double{survey.mass} * arguments.mass_unit;
  Total total{rough * (1 - doubt(arguments)), rough * (1 + doubt(arguments))};
#pragma unroll 1
  while (true) {
    const int32_t token = draw(team, rule, tokens, rule.floor(), survey.top, total);
    if (token != kUndecided) return token;
    total.least = total.most = weigh(team, rule, tokens, -kFloatMax).mass;
  }
}

template <class T>
__global__ void __launch_bounds__(kBlock, 2)
    sample_kernel(const __grid_constant__ Arguments arguments) {
  __shared__ Shared shared;
  const SampleProblem& problem = arguments.problem;
  const RowIndex row = row_of_block();
  Team team(shared.team, cluster::size());
  const Logits<T> logits(problem, row, team);
  if (arguments.overlap.should_prefetch()) logits.prefetch(0);
  arguments.overlap.await_earlier_kernels();

  const auto first = logits.start(0);
  const float temperature = real_of(problem.temperature, row.outer);
  Rule rule(arguments, row.outer, temperature);
  if (threadIdx.x < kListed) shared.shortlist[threadIdx.x] = {-INFINITY, 0};
  if (threadIdx.x == 0) {
    shared.list_size = 0;
    shared.lists_inbox.open();
    shared.summaries_inbox.open();
  }
  team.gather();
  int32_t token = kUndecided;
  if (!(temperature > 0)) {
    token = find_largest(team, logits, first);
  } else if (rule.top_k() > kLargestListedK) {
    cluster::wait();
    token = draw_from_row<T>(arguments, shared, team.size());
  } else {
    token = draw_from_shortlist(arguments, shared, team, rule, logits, first);
    if (token == kUndecided && cluster::rank() == 0) {
      // Too many ties for a list, or a token at the very edge of top_p.
      __syncthreads();
      token = draw_from_row<T>(arguments, shared, 1);
    }
  }
  if (cluster::rank() == 0 && threadIdx.x == 0) *row_start<int32_t>(problem.out, row) = token;
}

// For a temperature of 0 in every row.
template <class T>
__global__ void __launch_bounds__(kBlock, 2)
    greedy_kernel(const __grid_constant__ Arguments arguments) {
  __shared__ Team::Shared shared;
  const RowIndex row = row_of_block();
  Team team(shared, cluster::size());
  const Logits<T> logits(arguments.problem, row, team);
  if (arguments.overlap.should_prefetch()) logits.prefetch(0);
  arguments.overlap.await_earlier_kernels();

  const auto first = logits.start(0);
  team.gather();
  const int32_t token = find_largest(team, logits, first);
  if (cluster::rank() == 0 && threadIdx.x == 0)
    *row_start<int32_t>(arguments.problem.out, row) = token;
}

// For rows that would take one block `batches` batches.
int wanted_cluster(const SampleProblem& problem, bool greedy, int64_t batches,
                   int multiprocessors) {
  const int64_t rows = problem.shape.count;
  const bool has_tries = !greedy && problem.top_k.data == nullptr &&
                         !is_within(problem.top_k.integer - 1, kLargestListedK);
  const auto gains = [&](int size) {
    if (batches <= size / 2) return false;
    if (size > 8)
      return rows * size * 2 <= multiprocessors && (greedy || has_tries || batches > size);
    // Some rows take more tries than others, and smaller shares even that out.
    if (has_tries) return rows * size <= multiprocessors * 8;
    // A second block on a multiprocessor would repeat the shortlist's fixed work, and large
    // clusters leave some multiprocessors out.
    return rows * size <= (size > 2 && !greedy ? multiprocessors * 9 / 10 : multiprocessors);
  };
  int size = 1;
  while (size < Team::kMostBlocks && gains(2 * size)) size *= 2;
  return size;
}

}  // namespace

void run(const SampleProblem& problem, const Launch& launch) {
  with_element_type(problem.dtype, [&](auto element) {
    using T = decltype(element);
    const RowShape& shape = problem.shape;
    if (Team::kMostBlocks > 8) {
      set_attribute_once<sample_kernel<T>, cudaFuncAttributeNonPortableClusterSizeAllowed>(
          launch.device, 1);
      set_attribute_once<greedy_kernel<T>, cudaFuncAttributeNonPortableClusterSizeAllowed>(
          launch.device, 1);
    }
    const bool greedy = problem.temperature.data == nullptr && problem.temperature.real == 0;
    const int wanted = wanted_cluster(
        problem, greedy, ceil_div(shape.width, Logits<T>::kPacks * kPackSize<T> * kBlock),
        launch.device.multiprocessors);
    launch_in_clusters(
        greedy ? greedy_kernel<T> : sample_kernel<T>, wanted, launch, [&](int cluster) {
          return Plan<Arguments>{
              {shape.count * cluster, dim3(kBlock), cluster},
              {Overlap(launch, kBlock), ldexpf(1, 62 - log2_ceil(shape.width)), problem}};
        });
  });
}

}  // namespace common_ops::gpu
