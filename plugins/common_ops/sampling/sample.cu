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
#include "sampling/logits.cuh"
#include "sampling/team.cuh"

namespace common_ops::gpu {
namespace {

constexpr int kBlock = Team::kBlock;
constexpr int kListed = 256;  // the room in a block's shortlist
constexpr int kLargestListedK = kListed / 2;
constexpr int kArenaRows = 20;
constexpr int32_t kUndecided = -2;

struct Arguments {
  Overlap overlap;
  float mass_unit;  // the largest token's mass, as large as lets a row's sum fit 63 bits
  SampleProblem problem;
};

struct Shared {
  Team::Shared team;
  cluster::Inbox summaries_inbox;
  cluster::Inbox lists_inbox;
  uint2 summaries[Team::kMostBlocks];  // the size of each block's list, and the mass of its tokens
  __align__(16) float group_tops[kListed];
  __align__(16) float warp_masses[Team::kWarps];
  float total_mass;
  uint32_t list_size;
  uint32_t columns[kListed];
  __align__(16) float2 shortlist[kListed];  // logits and their masses
  // First a row for each block, in which the first block receives its logits and columns. The rest
  // holds the largest logit in each chunk, a run of a thread's batches.
  __align__(16) float arena[kArenaRows][kBlock];
};
static_assert(Team::kMostBlocks < kArenaRows && Team::kMostBlocks <= Team::kWarps);

// -log(-log(u)), for u = hash / (2^32 - 1).
__device__ float gumbel_noise(uint32_t hash) {
  // The winners have u near 1, where only 1 - u is accurate.
  const float rest = __fmul_rn(static_cast<float>(~hash), 0x1p-32F);
  float series = 1 / 7.0F;
#pragma unroll
  for (int n = 6; n > 0; --n) series = fmaf(series, rest, 1.0F / n);
  const float direct = -variant::log(__fmul_rn(static_cast<float>(hash), 0x1p-32F));
  return -variant::log(fmaxf(rest < 0.125F ? __fmul_rn(rest, series) : direct, 0x1p-32F));
}

// One row's settings, and what follows from its largest logit.
class Rule {
 public:
  __device__ Rule(const Arguments& arguments, int64_t row, float temperature)
      : hash_(integer_of(arguments.problem.seeds, row),
              integer_of(arguments.problem.positions, row)),
        temperature_(temperature),
        coldness_(fminf(variant::divide(1, temperature), kFloatMax)),
        top_p_(real_of(arguments.problem.top_p, row)),
        min_p_(real_of(arguments.problem.min_p, row)),
        mass_unit_(arguments.mass_unit) {
    const int64_t k = integer_of(arguments.problem.top_k, row);
    top_k_ = k > 0 && k < arguments.problem.shape.width ? k : ~0U;
  }

  __device__ uint32_t top_k() const { return top_k_; }
  __device__ float top_p() const { return top_p_; }
  __device__ bool limits_mass() const { return top_p_ < 1; }
  __device__ bool limits_anything() const { return limits_mass() || top_k_ != ~0U; }
  __device__ float coldness() const { return coldness_; }

  __device__ void set_top(float top) { top_ = top; }

  // The least logit that min_p allows.
  __device__ float floor() const {
    if (top_ == INFINITY || min_p_ >= 1) return top_;
    return min_p_ > 0 ? fmaxf(fmaf(temperature_, variant::log(min_p_), top_), -kFloatMax)
                      : -kFloatMax;
  }

  __device__ float rough_mass(float logit) const { return variant::exp(gap(logit)); }
  __device__ uint64_t mass(float logit) const {
    return __float2ull_rn(__fmul_rn(rough_mass(logit), mass_unit_));
  }

  // As a rank key.
  __device__ uint32_t score(float logit, uint32_t column) const {
    return rank_key(__fadd_rn(gap(logit), gumbel_noise(hash_(column))));
  }

 private:
  __device__ float gap(float logit) const {
    return logit == top_ ? 0 : __fmul_rn(fmaxf(logit - top_, -kFloatMax), coldness_);
  }

  ColumnHash hash_;
  float temperature_;
  float coldness_;
  float top_p_;
  float min_p_;
  float mass_unit_;
  uint32_t top_k_;
  float top_;
};

// The best token so far, as {key, column, logit}. Key 0 is none.
struct Best {
  uint4 words{};

  __device__ void offer(uint32_t key, uint32_t column, float logit) {
    if (key > words.x || (key == words.x && column < words.y))
      words = {key, column, bits_of(logit)};
  }
  __device__ int32_t token() const { return words.x == 0 ? -1 : int32_t(words.y); }
  __device__ float logit() const { return float_from(words.z); }

  static __device__ uint4 in_warp(uint4 mine) {
    const Choice best = warp_best({mine.x, mine.y});
    return {best.key, best.place,
            warp_max(mine.x == best.key && mine.y == best.place ? mine.z : 0)};
  }
};

// A number of tokens, and their mass.
struct Weight {
  uint32_t count = 0;
  uint64_t mass = 0;

  __device__ uint4 words() const { return {count, uint32_t(mass), uint32_t(mass >> 32)}; }
  static __device__ Weight from(uint4 words) {
    return {words.x, words.y | uint64_t{words.z} << 32};
  }
  static __device__ uint4 in_warp(uint4 mine) {
    return Weight{warp_sum(mine.x), warp_sum(from(mine).mass)}.words();
  }
};

// The whole row's mass lies between these, in units of Rule::mass.
struct Total {
  double least;
  double most;
};

// Far more than the relative error of a rounded sum of masses.
__device__ float doubt(const Arguments& arguments) {
  return 2e-5F + 2e-7F * (uint32_t(arguments.problem.shape.width) / (16 * kBlock));
}

// `tokens(floor, visit)` calls `visit(logit, column)` for this thread's tokens from `floor` up.
template <class Tokens>
__device__ Weight weigh(Team& team, const Rule& rule, Tokens tokens, float floor) {
  Weight mine;
  tokens(floor, [&](float logit, uint32_t) {
    ++mine.count;
    if (rule.limits_mass()) mine.mass += rule.mass(logit);
  });
  return Weight::from(
      team.reduce(mine.words(), [](uint4 words) { return Weight::in_warp(words); }));
}

// The least logit over a finite one. Fast math takes subnormal numbers for zero.
__device__ float next_above(float logit) {
  const float next = value_of_key(rank_key(logit) + 1);
  return next > logit ? next : logit < 0 ? 0 : 0x1p-126F;
}

// Returns kUndecided if `total` is too rough to tell.
template <class Tokens>
__device__ int32_t draw(Team& team, const Rule& rule, Tokens tokens, float floor, float top,
                        Total total) {
#pragma unroll 1
  while (true) {
    Best best;
    tokens(floor, [&](float logit, uint32_t column) {
      best.offer(rule.score(logit, column), column, logit);
    });
    best.words = team.reduce(best.words, [](uint4 words) { return Best::in_warp(words); });
    if (!rule.limits_anything() || best.token() < 0 || best.logit() == top) return best.token();

    floor = next_above(best.logit());
    const Weight larger = weigh(team, rule, tokens, floor);
    if (larger.count >= rule.top_k()) continue;
    const auto mass = static_cast<double>(larger.mass);
    if (!rule.limits_mass() || mass < rule.top_p() * total.least) return best.token();
    if (!(mass >= rule.top_p() * total.most)) return kUndecided;
  }
}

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

// The largest of some logits, and their mass in rounded arithmetic, where that one weighs 1.
struct Survey {
  float top = -kFloatMax;
  float mass = 0;

  __device__ uint4 words() const { return {rank_key(top), bits_of(mass)}; }
  static __device__ Survey from(uint4 words) {
    return {value_of_key(words.x), float_from(words.y)};
  }
  static __device__ uint4 in_warp(uint4 mine, float coldness) {
    const uint32_t key = warp_max(mine.x);
    const float share = variant::exp((value_of_key(mine.x) - value_of_key(key)) * coldness);
    return {key, bits_of(warp_sum(mine.x == 0 ? 0 : float_from(mine.y) * share))};
  }
};

// One thread's tokens. After the survey, it reads again only the chunks that matter.
template <class T>
class RowTokens {
 public:
  __device__ RowTokens(const Logits<T>& logits, Shared& shared)
      : logits_(logits), chunk_tops_(&shared.arena[cluster::size()][threadIdx.x]) {
    const uint32_t room = kArenaRows - cluster::size();
    while (logits.batches() > room << chunk_bits_) ++chunk_bits_;
  }

  __device__ Survey survey(typename Logits<T>::Batch first, float coldness, bool with_mass) {
    const float exponent = coldness * 1.44269504F;
    Survey survey;
    float chunk_top = -INFINITY;
    logits_.for_each_batch(first, [&](const auto& batch, uint32_t number) {
      const float largest = batch.largest();
      chunk_top = number % (1U << chunk_bits_) == 0 ? largest : fmaxf(chunk_top, largest);
      chunk_tops_[(number >> chunk_bits_) * kBlock] = chunk_top;
      const float top = fmaxf(survey.top, largest);
      if (with_mass) {
        float masses[4] = {survey.mass * rough_exp2((survey.top - top) * exponent)};
        int turn = 0;
        batch.for_each([&](float logit, uint32_t) {
          masses[++turn % 4] += rough_exp2((fmaxf(logit, -INFINITY) - top) * exponent);
        });
        survey.mass = (masses[0] + masses[1]) + (masses[2] + masses[3]);
      }
      survey.top = top;
    });
    return survey;
  }

  template <class Visit>
  __device__ void operator()(float floor, Visit visit) const {
    for_each_batch_from(floor, [&](auto batch) { batch.for_each_from(floor, visit); });
  }

  template <class Visit>
  __device__ void for_each_batch_from(float floor, Visit visit) const {
    const uint32_t batches = logits_.batches();
    uint32_t chunks = 0;
#pragma unroll 4
    for (uint32_t chunk = 0; chunk << chunk_bits_ < batches; ++chunk) {
      chunks |= uint32_t{chunk_tops_[chunk * kBlock] >= floor} << chunk;
    }
#pragma unroll 1
    for (; chunks != 0; chunks &= chunks - 1) {
      const uint32_t first = (__ffs(chunks) - 1) << chunk_bits_;
#pragma unroll 1
      for (uint32_t number = first; number < min(first + (1U << chunk_bits_), batches); ++number) {
        visit(logits_.read(number));
      }
    }
  }

 private:
  static __device__ float rough_exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
  }

  const Logits<T>& logits_;
  float* chunk_tops_;
  uint32_t chunk_bits_ = 0;
};

// Finds two floors from the largest logits of groups of threads, as inverted keys whose largest
// over the block counts. It has k tokens from the first up, and its share of k from the second.
__device__ uint2 find_floors(Shared& shared, float thread_top, uint32_t k) {
  const uint32_t lanes = k <= 32 ? 8 : k <= 64 ? 4 : 2;
  const uint32_t groups = k <= 32 ? kBlock / 8 : k <= 64 ? kBlock / 4 : kBlock / 2;
  const float top = lanes_max(thread_top, lanes);
  const uint32_t lane = threadIdx.x & (lanes - 1);
  if (lane == 0) shared.group_tops[threadIdx.x >> (__ffs(lanes) - 1)] = top;
  __syncthreads();
  float larger = 0;
#pragma unroll 2
  for (uint32_t four = lane; four < groups / 4; four += lanes) {
    const float4 tops = reinterpret_cast<const float4*>(shared.group_tops)[four];
    larger +=
        (float(tops.x > top) + float(tops.y > top)) + (float(tops.z > top) + float(tops.w > top));
  }
  larger = lanes_sum(larger, lanes);
  const uint32_t key = rank_key(top);
  return {larger < k ? ~key : 0, larger * cluster::size() < k ? ~key : 0};
}

// Collects the blocks' lists in the first block's shortlist, and returns its size there.
template <class T>
__device__ uint32_t join_lists(Shared& shared, const Rule& rule, const Logits<T>& logits) {
  const uint32_t blocks = cluster::size();
  const uint32_t own_size = shared.list_size;
  const uint32_t sent = min(own_size, kListed);
  const uint32_t column = threadIdx.x < sent ? shared.columns[threadIdx.x] : 0;
  const float logit = threadIdx.x < sent ? logits.at(column) : 0;
  const bool sums = threadIdx.x >= kBlock - kWarpSize;
  const uint32_t lane = threadIdx.x % kWarpSize;
  const float mass = sums ? lanes_sum(shared.warp_masses[lane % Team::kWarps], Team::kWarps) : 0;
  if (blocks == 1) {
    if (threadIdx.x == kBlock - 1) shared.total_mass = mass;
    if (threadIdx.x < sent) shared.shortlist[threadIdx.x] = {logit, rule.rough_mass(logit)};
    return own_size;
  }
  const auto list_of = [&](uint32_t block) {
    return reinterpret_cast<uint2*>(shared.arena[block]);
  };
  if (threadIdx.x == kBlock - 1)
    shared.summaries_inbox.store(0, shared.summaries + cluster::rank(),
                                 uint2{own_size, bits_of(mass)});
  if (threadIdx.x < sent)
    shared.lists_inbox.store(0, list_of(cluster::rank()) + threadIdx.x,
                             uint2{bits_of(logit), column});
  if (cluster::rank() != 0) return 0;

  const uint32_t block = threadIdx.x / kWarpSize;
  if (threadIdx.x == 0) shared.summaries_inbox.expect(blocks * sizeof(uint2));
  shared.summaries_inbox.wait();
  const uint2 summary = lane < blocks ? shared.summaries[lane] : uint2{};
  if (sums) {
    const uint32_t received = warp_sum(min(summary.x, kListed));
    if (lane == 0) shared.lists_inbox.expect(received * sizeof(uint2));
    const float total = lanes_sum(float_from(summary.y), Team::kMostBlocks);
    if (lane == 0) shared.total_mass = total;
  }
  const uint32_t size = warp_sum(summary.x);
  const uint32_t start = warp_sum(lane < block ? summary.x : 0);
  const uint32_t count = __shfl_sync(kWholeWarp, summary.x, block);
  shared.lists_inbox.wait();
  __syncthreads();
#pragma unroll 1
  for (uint32_t i = lane; i < count && size <= kListed; i += kWarpSize) {
    const uint2 entry = list_of(block)[i];
    shared.shortlist[start + i] = {float_from(entry.x), rule.rough_mass(float_from(entry.x))};
    shared.columns[start + i] = entry.y;
  }
  return size;
}

// Two or four threads weigh the larger tokens for each of the shortlist.
__device__ int32_t judge_shortlist(Shared& shared, Team& team, const Rule& rule, uint32_t size,
                                   float total, float doubt) {
  const uint32_t lanes = size <= kBlock / 4 ? 4 : 2;
  const uint32_t index = threadIdx.x >> (lanes / 2);
  Best best;
  if (index - threadIdx.x % kWarpSize / lanes < size) {
    const float logit = shared.shortlist[index].x;
    const uint32_t column = shared.columns[index];
    const uint32_t score = rule.score(logit, column);
    float count = 0;
    float mass = 0;
#pragma unroll 4
    for (uint32_t two = threadIdx.x & (lanes - 1); 2 * two < size; two += lanes) {
      const float4 others = reinterpret_cast<const float4*>(shared.shortlist)[two];
      const float2 larger{float(others.x > logit), float(others.z > logit)};
      count += larger.x + larger.y;
      mass += fmaf(larger.x, others.y, larger.y * others.w);
    }
    count = lanes_sum(count, lanes);
    mass = lanes_sum(mass, lanes);
    const float limit = rule.limits_mass() && count > 0 ? rule.top_p() * total : INFINITY;
    const bool is_clear = mass < limit * (1 - doubt);
    if (index < size && count < rule.top_k() && !(mass > limit * (1 + doubt)))
      best.offer(score, column, is_clear ? 0 : 1);
  }
  best.words = team.reduce_block(best.words, [](uint4 words) { return Best::in_warp(words); });
  return best.logit() == 0 ? best.token() : kUndecided;
}

// Only the first block gets a result.
template <class T>
__device__ int32_t draw_from_shortlist(const Arguments& arguments, Shared& shared, Team& team,
                                       Rule& rule, const Logits<T>& logits,
                                       typename Logits<T>::Batch first) {
  RowTokens<T> tokens(logits, shared);
  const Survey survey = tokens.survey(first, rule.coldness(), rule.limits_mass());
  const uint2 floors = find_floors(shared, survey.top, rule.top_k());
  const auto combine = [](uint4 words) {
    return uint4{warp_max(words.x), warp_max(words.y), warp_max(words.z)};
  };
  uint4 words = team.reduce_block({rank_key(survey.top), floors.x, floors.y}, combine);
  // The best of the blocks' first floors holds for the row, and so does the worst of their second.
  words.y = ~words.y;
  cluster::wait();
  words = team.reduce_blocks(words, combine);
  rule.set_top(value_of_key(words.x));
  const float mass = warp_sum(survey.mass * rule.rough_mass(survey.top));
  if (threadIdx.x % kWarpSize == 0) shared.warp_masses[threadIdx.x / kWarpSize] = mass;
  const float floor = fmaxf(value_of_key(max(words.y, ~words.z)), rule.floor());

  tokens.for_each_batch_from(floor, [&](const auto& batch) {
    uint32_t wanted = 0;
    int bit = 0;
    batch.for_each([&](float logit, uint32_t) { wanted |= uint32_t{logit >= floor} << bit++; });
    uint32_t place = atomicAdd(&shared.list_size, __popc(wanted));
#pragma unroll 1
    for (; wanted != 0 && place < kListed; wanted &= wanted - 1)
      shared.columns[place++] = batch.column(__ffs(wanted) - 1);
  });
  __syncthreads();
  const uint32_t size = join_lists(shared, rule, logits);
  if (cluster::rank() != 0 || size > kListed) return kUndecided;
  __syncthreads();
  return judge_shortlist(shared, team, rule, size, shared.total_mass, doubt(arguments));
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
