// From logits to a token in one launch.
//
// The token is the one with the best noisy score among those that stay, so the cut itself need not
// be found. Take the best-scored token and weigh those with larger logits. If it stays, it is the
// answer. If not, nothing at or below its logit stays, so try again above it. Each try is a fair
// draw from what is left, so there are few.
//
// With a small k, one pass over the row finds a shortlist that holds every token that can stay, and
// they are all judged at once. Otherwise that pass notes where large logits and good scores can be,
// and each try reads only those parts again.
//
// A token must not depend on how its row is shared out, but a rounded sum does. So such sums decide
// only clear cases, and the others are tried again with masses summed as integers.
#include "sampling/largest.cuh"
#include "sampling/shortlist.cuh"
#include "sampling/tries.cuh"

namespace common_ops::gpu {
namespace {

using namespace sampling;

struct Shared {
  Team::Shared team;
  Settings settings;
  Shortlist shortlist;
  ChunkTops chunk_tops;
};

// Kept apart, so that its registers don't slow the other paths down.
template <class Row>
__device__ __noinline__ int32_t find_largest(const Arguments& arguments, Shared& shared) {
  const auto [row, rank] = arguments.places.split(blockIdx.x);
  const Row logits(arguments.rows, row, rank, arguments.blocks);
  const Choice mine = own_largest(logits, logits.start(0));
  const uint4 best =
      Team(shared.team, arguments.blocks).reduce(uint4{mine.key, mine.place}, [](uint4 words) {
        const Choice best = warp_best({words.x, words.y});
        return uint4{best.key, best.place};
      });
  return token_of({best.x, best.y});
}

// Serves any settings. The row's first `blocks` take part: all of them, or one.
template <class Row>
__device__ int32_t draw_by_tries(const Arguments& arguments, Shared& shared, float temperature,
                                 uint32_t blocks) {
  const Settings& settings = shared.settings;
  const float coldness = coldness_of(temperature);
  const auto [row, rank] = arguments.places.split(blockIdx.x);
  const Row logits(arguments.rows, row, rank, blocks);
  RowTokens<Row> tokens(logits, shared.chunk_tops);
  // The usual min_p leaves so few tokens that all can be scored. At the highest temperatures, a
  // difference of logits that overflows would still matter.
  const bool notes_luck = !(settings.min_p >= 1e-3F) && temperature < 1e30F;
  Luck luck(settings, temperature);
  const auto note = [&](const auto& batch, float largest, uint32_t chunk) {
    luck.add(batch, largest, chunk);
  };
  const auto first = logits.start(0);
  const bool with_mass = settings.top_p < 1;
  Survey survey = notes_luck ? tokens.template survey<false>(first, coldness, with_mass, note)
                             : tokens.survey(first, coldness, with_mass);
  survey.reach = luck.reach();
  if (blocks > 1) cluster::wait();
  Team team(shared.team, blocks);
  survey = team.reduce(survey, [&](const Survey& each) { return Survey::in_warp(each, coldness); });

  const Rule rule(arguments, settings, temperature, survey.top);
  // The bounds on scores are seldom further off than this.
  constexpr float kLooseness = 2;
  const bool has_luck = notes_luck && survey.top < INFINITY;
  const float bar = has_luck ? fminf(rule.gap(survey.reach), 32) - kLooseness : -INFINITY;
  return Tries<Row>{team, rule, tokens, luck, survey, arguments.doubt}.draw(bar);
}

// Only the first block gets a result. It is undecided too if there are too many ties for a list, or
// a token at the very edge of top_p.
template <class Row>
__device__ int32_t draw_from_shortlist(const Arguments& arguments, Shared& shared,
                                       const Row& logits, typename Row::Batch first,
                                       float temperature, uint32_t rank) {
  const uint32_t block_bits = arguments.block_bits;
  Shortlist& shortlist = shared.shortlist;
  RowTokens<Row> tokens(logits, shared.chunk_tops);
  const Survey survey = tokens.survey(first, coldness_of(temperature), arguments.may_need_row_mass);
  if (block_bits > 0) cluster::wait();
  shortlist.add_to_group(survey.top, block_bits);
  const Shortlist::Bounds bounds = shortlist.find_bounds(shared.settings.top_k, rank, block_bits);
  const Rule rule(arguments, shared.settings, temperature, bounds.top);
  // Tokens that min_p rules out still count in what top_k leaves.
  const float floor = rule.shares_top_k() ? bounds.floor : fmaxf(bounds.floor, rule.floor());
  shortlist.report(tokens.chunks_from(floor), survey.mass * rule.rough_mass(survey.top), rank,
                   block_bits);
  if (rank != 0) return kUndecided;
  const uint32_t size = shortlist.collect(logits, rule, floor, tokens.chunk_bits(), block_bits);
  return size <= kListed ? shortlist.judge(rule, size, arguments.doubt) : kUndecided;
}

template <class Row>
__global__ void __launch_bounds__(kBlock, 2)
    sample_kernel(const __grid_constant__ Arguments arguments) {
  __shared__ Shared shared;
  const SampleProblem& problem = arguments.problem;
  const auto [row, rank] = arguments.places.split(blockIdx.x);
  const Row logits(arguments.rows, row, rank, 1U << arguments.block_bits);
  shared.shortlist.open();
  if (threadIdx.x == 0) {
    for (cluster::Inbox& inbox : shared.team.inboxes) inbox.open();
  }
  arguments.overlap.await_earlier_kernels();

  const auto first = logits.start(0);
  if (arguments.block_bits > 0) cluster::arrive_with_inboxes();
  __syncthreads();
  const float temperature = real_of(problem.temperature, row);
  const uint32_t top_k = top_k_of(problem, row);
  shared.settings.load(problem, row);
  int32_t token = kUndecided;
  uint32_t blocks = arguments.blocks;
  if (temperature > 0 && top_k > kLargestListedK) {
    __syncthreads();
  } else if (temperature > 0) {
    if (rank >> arguments.block_bits != 0) return cluster::wait();
    token = draw_from_shortlist(arguments, shared, logits, first, temperature, rank);
    if (rank != 0) return;
    blocks = 1;
  } else {
    if (arguments.block_bits > 0) cluster::wait();
    token = find_largest<Row>(arguments, shared);
  }
  if (token == kUndecided) token = draw_by_tries<Row>(arguments, shared, temperature, blocks);
  if (rank == 0 && threadIdx.x == 0) *row_start<int32_t>(problem.out, {row, 0}) = token;
}

// These two take rows that would take one block `batches` batches.

int cluster_for_shortlists(int64_t rows, int64_t batches, int64_t multiprocessors) {
  const auto gains = [&](int size) {
    if (batches <= size / 2) return false;
    if (size > 8) return rows * size * 2 <= multiprocessors;
    // Large clusters leave some multiprocessors out, and a second block on one repeats the
    // shortlist's fixed work, which only long shares make up for.
    return rows * size <=
           (size > 2 && batches < 4 * size ? multiprocessors * 9 / 10 : multiprocessors);
  };
  int size = 1;
  while (size < Team::kMostBlocks && gains(2 * size)) size *= 2;
  return size;
}

// Hashing takes longer than reading, so the busiest multiprocessor should get the fewest tokens.
int cluster_for_tries(int64_t rows, int64_t batches, int64_t multiprocessors) {
  if (rows * Team::kMostBlocks * 2 <= multiprocessors)
    return 1 << log2_ceil(min(batches, int64_t{Team::kMostBlocks}));
  const auto largest = [&](int64_t places) {
    // A cluster lies within one group of multiprocessors, so those over 2 leave some places empty.
    const int64_t size =
        places / rows <= 2 ? places / rows : max(places * 7 / 8 / rows, int64_t{2});
    return std::clamp<int64_t>(min(size, batches), 1, 8);
  };
  const int64_t alone = largest(multiprocessors);
  const int64_t in_pairs = largest(2 * multiprocessors);
  return in_pairs > 2 * alone ? in_pairs : alone;
}

template <class Row>
void run_rows(const SampleProblem& problem, const Launch& launch) {
  const RowShape& shape = problem.shape;
  allow_large_clusters<sample_kernel<Row>>(launch.device);
  const bool has_tries =
      problem.top_k.data != nullptr || !is_within(problem.top_k.integer - 1, kLargestListedK);
  const int wanted = (has_tries ? cluster_for_tries : cluster_for_shortlists)(
      shape.count, ceil_div(shape.width, Row::kPacks * Row::kSize * kBlock),
      launch.tuning().multiprocessors);
  launch_in_clusters(sample_kernel<Row>, wanted, launch, [&](int cluster) {
    const int64_t blocks = shape.count * cluster;
    return Plan<Arguments>{
        {blocks, dim3(kBlock), cluster},
        {LogitRows(problem), Divider<uint32_t>(cluster), uint32_t(cluster),
         uint32_t(log2_ceil(cluster + 1) - 1), Overlap(launch),
         !problem.top_k_first && (problem.top_p.data != nullptr || problem.top_p.real < 1),
         ldexpf(1, 62 - log2_ceil(shape.width)), 2e-5F + 2e-7F * (shape.width / (16 * kBlock)),
         problem}};
  });
}

}  // namespace

void run(const SampleProblem& problem, const Launch& launch) {
  if (problem.temperature.data == nullptr && problem.temperature.real == 0)
    return run_greedy(problem, launch);
  with_element_type(problem.dtype, [&](auto element) {
    using T = decltype(element);
    if (LogitRows::are_plain(problem)) return run_rows<Logits<T, true>>(problem, launch);
    run_rows<Logits<T>>(problem, launch);
  });
}

}  // namespace common_ops::gpu
