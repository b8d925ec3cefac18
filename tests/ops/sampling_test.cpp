#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <numeric>

#include "cases.hpp"

namespace ops_test {
namespace {

constexpr std::array kRenorms{"top_k_renorm_probs", "top_p_renorm_probs"};

void check_renorm(const Instance& call, Judge& judge) {
  const bool by_count = call.has("top_k");
  const Arg& probs = call["probs"];
  const Arg& out = call["out"];
  for (int64_t row = 0; row < rows_of(probs); ++row) {
    double limit = setting(call, by_count ? "top_k" : "top_p", row);
    if (!by_count && limit >= 1) limit = INFINITY;
    Values kept(row_of(probs, row).begin(), row_of(probs, row).end());
    for (double& prob : kept) prob = std::isfinite(prob) ? std::max(prob, 0.0) : 0;
    Values falling = kept;
    std::ranges::sort(falling, std::greater());
    Values sums(falling.size());
    std::exclusive_scan(falling.begin(), falling.end(), sums.begin(), 0.0);
    for (double& prob : kept) {
      const auto larger = std::ranges::lower_bound(falling, prob, std::greater()) - falling.begin();
      if (larger > 0 && (by_count ? static_cast<double>(larger) : sums[larger]) >= limit) prob = 0;
    }
    const double total = std::accumulate(kept.begin(), kept.end(), 0.0);
    int64_t index = row * width_of(probs);
    for (const double prob : kept) {
      const double wanted = prob == 0 ? 0 : prob / total;
      judge.near(out, index++, wanted, wanted * 16 * kUlp);
    }
  }
}

uint32_t murmur3(std::initializer_list<uint32_t> words) {
  uint32_t hash = 0;
  for (const uint32_t word : words) {
    hash = std::rotl(hash ^ std::rotl(word * 0xcc9e2d51U, 15) * 0x1b873593U, 13) * 5 + 0xe6546b64U;
  }
  hash ^= 4 * words.size();
  for (const auto& [shift, factor] : {std::pair{16, 0x85ebca6bU}, {13, 0xc2b2ae35U}, {16, 1U}}) {
    hash = (hash ^ hash >> shift) * factor;
  }
  return hash;
}

bool is_allowed(const Arg& bitmask, int64_t row, int64_t column) {
  return (static_cast<int64_t>(row_of(bitmask, row)[column / 32]) >> column % 32 & 1) != 0;
}

// The log-probabilities of a row's tokens, up to a constant, and -inf for those that do not stay.
Values staying(const Instance& call, int64_t row) {
  Values logits(row_of(call["logits"], row).begin(), row_of(call["logits"], row).end());
  for (int64_t i = 0; i < std::ssize(logits); ++i) {
    const bool masked = call.has_tensor("bitmask") && !is_allowed(call["bitmask"], row, i);
    if (masked || std::isnan(logits[i])) logits[i] = -INFINITY;
  }
  const double temperature = setting(call, "temperature", row);
  const double top = std::ranges::max(logits);
  if (top == -INFINITY) return logits;
  for (double& logit : logits) logit = logit == top ? 0 : (logit - top) / temperature;

  Values falling = logits;
  std::ranges::sort(falling, std::greater());
  const double k = setting(call, "top_k", row);
  const bool shares_top_k = call.integer("top_k_first") != 0 && k > 0 && k < falling.size();
  const double faintest = shares_top_k ? falling[static_cast<size_t>(k) - 1] : -INFINITY;
  double total = 0;
  for (const double logit : falling) total += logit >= faintest ? std::exp(logit) : 0;
  const double p = setting(call, "top_p", row);
  const double min_p = setting(call, "min_p", row);
  double least = 0;
  double before = 0;
  for (int64_t rank = 0; rank < std::ssize(falling); before += std::exp(falling[rank++])) {
    if ((k > 0 && rank >= k) || (p < 1 && before >= p * total) || std::exp(falling[rank]) < min_p)
      break;
    least = falling[rank];
  }
  for (double& logit : logits) logit = logit >= least ? logit : -INFINITY;
  return logits;
}

void check_sample(const Instance& call, Judge& judge) {
  const Arg& out = call["out"];
  for (int64_t row = 0; row < out.count(); ++row) {
    Values scores = staying(call, row);
    const bool greedy = setting(call, "temperature", row) == 0;
    for (uint32_t column = 0; !greedy && column < scores.size(); ++column) {
      if (scores[column] == -INFINITY) continue;
      const auto seed = static_cast<int64_t>(call["seeds"].values[row]);
      const auto position =
          call.has_tensor("positions") ? static_cast<int64_t>(call["positions"].values[row]) : 0;
      const uint32_t hash = murmur3({static_cast<uint32_t>(seed), static_cast<uint32_t>(seed >> 32),
                                     static_cast<uint32_t>(position), column});
      scores[column] -= std::log(-std::min(std::log(hash / (0x1p32 - 1)), -0x1p-32));
    }
    const auto best = std::ranges::max_element(scores);
    const auto got = static_cast<size_t>(static_cast<int64_t>(out.results[row]));
    const bool near_tie = !greedy && got < scores.size() && scores[got] > *best - 1e-5;
    judge.near(out, row, near_tie ? got : *best == -INFINITY ? -1.0 : best - scores.begin());
  }
}

void check_bitmask(const Instance& call, Judge& judge) {
  const Arg& logits = call["logits"];
  const int64_t width = width_of(logits);
  Values wanted = logits.values;
  for (int64_t row = 0; row < rows_of(logits); ++row) {
    if (call.has_tensor("indices") && std::ranges::count(call["indices"].values, row) == 0)
      continue;
    for (int64_t i = 0; i < std::min(width, 32 * width_of(call["bitmask"])); ++i) {
      if (!is_allowed(call["bitmask"], row, i)) wanted[row * width + i] = -INFINITY;
    }
  }
  judge.exactly(logits, wanted);
}

template <bool kByCount>
Instance make_renorm(Builder& call) {
  const int64_t width = call.width;
  call.out("out", kFloat32, {width}).in("probs", call.dtype, {width}, 2);
  if (kByCount) call.none("top_k_per_row").scalar("top_k", std::min<int64_t>(width / 3 + 1, 50));
  if (!kByCount) call.none("top_p_per_row").scalar("top_p", 0.9);
  Instance instance = call.done();
  Values probs = instance["probs"].values;
  for (double& prob : probs) prob = std::exp(prob);
  for (auto row = probs.begin(); row != probs.end(); row += width) {
    const double total = std::accumulate(row, row + width, 0.0);
    for (int64_t i = 0; i < width; ++i) row[i] /= total;
  }
  instance["probs"].assign(probs);
  return instance;
}

Instance make_sample(Builder& call) {
  call.out("out", kInt32, {}).in("logits", call.dtype, {call.width}, 2);
  call.in("seeds", kInt64, {}, 1e15).in("positions", kInt32, {}).integers(0, 100000);
  call.scalar("temperature", 0.8).scalar("top_k", 50).scalar("top_p", 0.9).scalar("min_p", 0.0);
  call.none("temperature_per_row")
      .none("top_k_per_row")
      .none("top_p_per_row")
      .none("min_p_per_row");
  return call.none("bitmask").done_with("top_k_first");
}

Instance make_bitmask(Builder& call) {
  call.in_out("logits", call.dtype, {call.width}).in("bitmask", kInt32, {(call.width + 31) / 32});
  return call.integers(INT32_MIN, INT32_MAX).none("indices").done();
}

const Registration kCases{
    {kRenorms[0], make_renorm<true>, check_renorm},
    {kRenorms[1], make_renorm<false>, check_renorm},
    {"sample", make_sample, check_sample},
    {"apply_token_bitmask_inplace", make_bitmask, check_bitmask},
};

Values renormed(const Backend& backend, const char* op, const Values& probs, auto limit) {
  Instance instance = make(op, kFloat32, {1}, std::ssize(probs));
  instance["probs"].assign(probs);
  instance.set(instance.args[3].name, limit);
  return expect_runs_right(backend, instance)["out"].results;
}

TEST_P(Meaning, RenormKeepsTies) {
  const Values probs{0.125, 0.25, 0.0625, 0.125, 0.25, 0.125, 0.0625};
  const Values top_two{0, 0.5, 0, 0, 0.5, 0, 0};
  const auto kept = [](const Values& out) { return out.size() - std::ranges::count(out, 0.0); };
  EXPECT_EQ(renormed(backend(), kRenorms[0], probs, 1), top_two);
  EXPECT_EQ(renormed(backend(), kRenorms[0], probs, 2), top_two);
  EXPECT_EQ(kept(renormed(backend(), kRenorms[0], probs, 3)), 5U);
  EXPECT_EQ(renormed(backend(), kRenorms[0], probs, int64_t{1} << 40), probs);
  EXPECT_EQ(renormed(backend(), kRenorms[1], probs, 0.5), top_two);
  EXPECT_EQ(kept(renormed(backend(), kRenorms[1], probs, 0.501)), 5U);
  EXPECT_EQ(renormed(backend(), kRenorms[1], probs, 1.0), probs);
  EXPECT_EQ(kept(renormed(backend(), kRenorms[1], {0.1, 0.9}, 0.9)), 1U);
}

TEST_P(Meaning, RenormOfRowsThatAreNoDistribution) {
  const Values odd{NAN, 1, -3, INFINITY, 0, 3};
  const Values out{0, 0.25, 0, 0, 0, 0.75};
  EXPECT_EQ(renormed(backend(), kRenorms[0], odd, 5), out);
  EXPECT_EQ(renormed(backend(), kRenorms[1], odd, 3.5), out);
  EXPECT_EQ(renormed(backend(), kRenorms[0], Values(9000, 0), 5), Values(9000, 0));
  EXPECT_EQ(renormed(backend(), kRenorms[1], Values(9000, 0), 0.5), Values(9000, 0));
}

// Entries that differ only in their last bits, so that every digit of the selection counts.
TEST_P(Meaning, RenormOfNearlyUniformRows) {
  Values probs(65536);
  for (size_t i = 0; i < probs.size(); ++i) probs[i] = 0x1p-16 * (1 + (i * 7919 % 1000) * 0x1p-23);
  renormed(backend(), kRenorms[0], probs, 30000);
  renormed(backend(), kRenorms[1], probs, 0.4);
}

TEST_P(Meaning, RenormWithALimitPerRow) {
  const Values counts{1, 50, 5000, 1 << 30, 0, -1};
  const Values masses{1e-9, 0.3, 0.999, 1, 0, -1};
  for (const DType dtype : {archload::kInt32, archload::kInt64, kFloat32, kBFloat16}) {
    const bool by_count = dtype.code == ARCHLOAD_DTYPE_INT;
    Instance instance = make(kRenorms[by_count ? 0 : 1], kFloat32, {6}, 20011);
    Arg& limits = instance.args[2];
    limits = tensor(limits.name, dtype, {6}, by_count ? counts : masses);
    limits.strides = {3};
    check(instance);
  }
}

// The last is more than a cluster's shared memory holds.
TEST_P(Meaning, RenormOfWholeVocabularies) {
  for (const char* op : kRenorms) {
    check(make(op, kFloat32, {2}, 128256));
    for (const int64_t width : {262144, 500000}) check(make(op, kFloat32, {1}, width));
  }
}

TEST_P(Meaning, TopPOfOneKeepsAllThoughTheRowSumsToMore) {
  Values probs(20000, 0x1p-40);
  probs[5] = probs[6] = 0.5 + 0x1p-24;
  Instance instance = make(kRenorms[1], kFloat32, {1}, std::ssize(probs));
  instance["probs"].assign(probs);
  instance.set("top_p", 1.0);
  EXPECT_EQ(std::ranges::count(check(instance)["out"].results, 0.0), 0);
  instance.put(tensor("top_p_per_row", kFloat32, {1}, {1}));
  EXPECT_EQ(std::ranges::count(check(instance)["out"].results, 0.0), 0);
}

TEST_P(Meaning, RenormTakesAZeroDimensionalLimit) {
  Instance instance = make(kRenorms[0], kFloat32, {3}, 100);
  instance.put(tensor("top_k_per_row", kInt32, {}, {7}));
  EXPECT_EQ(std::ranges::count(check(instance)["out"].results, 0.0), 3 * 93);
}

TEST(Reference, HashesAsSglangDoes) {
  const std::array<uint32_t, 4> known{0x6f610fe4, 0x6ac7e06f, 0xcbf026b1, 0xc9ad18ae};
  for (uint32_t column = 0; column < known.size(); ++column)
    EXPECT_EQ(murmur3({42, 0, 0, column}), known[column]);
}

// Rows that go through every combination of the settings.
Instance sample_with_all_settings(DType dtype, int64_t rows, int64_t width) {
  Instance instance = make("sample", dtype, {rows}, width);
  const auto cycle = [&](const char* name, DType type, const Values& choices) {
    Values values(rows);
    for (int64_t row = 0; row < rows; ++row) values[row] = choices[row % choices.size()];
    instance.put(tensor(name, type, {rows}, values));
  };
  cycle("top_k_per_row", kInt32, {50, 0, 1, 20, 128, 129, 3000});
  cycle("top_p_per_row", kFloat32, {0.9, 1, 0.3, 1e-6, 0.99});
  cycle("temperature_per_row", kFloat32, {1, 0.6, 0, 2.5, 1, 0.01, 0.7, 1});
  cycle("min_p_per_row", kFloat32, {0, 0, 0.05});
  return instance;
}

TEST_P(Meaning, SampleWithSettingsPerRow) {
  for (const auto& [dtype, rows, width] : {std::tuple{kFloat32, 280, 1500},
                                           {kBFloat16, 35, 32000},
                                           {kFloat16, 12, 50257},
                                           {kFloat32, backend().on_gpu ? 32 : 2, 65536},
                                           {kFloat32, 3, 262144}}) {
    Instance instance = sample_with_all_settings(dtype, rows, width);
    check(instance);
    instance.set("top_k_first", true);
    check(instance);
    instance.set("top_k_first", false);
    const int64_t words = (width + 31) / 32;
    instance.put(tensor("bitmask", kInt32, {rows, words},
                        integer_values(rows * words, 1, INT32_MIN, INT32_MAX)));
    check(instance);
  }
}

// The size of the batch decides how many blocks share a row.
TEST_P(Meaning, SampleOfARowIsTheSameInAnyBatch) {
  constexpr int64_t kWidth = 40001;
  const int64_t rows = backend().on_gpu ? 150 : 8;
  const Instance whole = sample_with_all_settings(kFloat32, rows, kWidth);
  const Values tokens = run(backend(), whole)["out"].results;
  for (const auto& [first, count] :
       {std::pair{0, 1}, {1, 3}, {4, 4}, {9, 14}, {23, 30}, {53, 60}}) {
    if (first + count > rows) break;
    Instance part = whole;
    for (Arg& arg : part.args) {
      if (!arg.is_tensor) continue;
      const int64_t each = arg.count() / rows;
      arg.shape[0] = count;
      if (!arg.written) arg.values.erase(arg.values.begin(), arg.values.begin() + first * each);
    }
    EXPECT_EQ(run(backend(), part)["out"].results,
              Values(tokens.begin() + first, tokens.begin() + first + count));
  }
}

TEST_P(Meaning, SampleOfNanMaskedAndTiedRows) {
  for (const int64_t width : {64, 70000}) {
    Instance instance = make("sample", kFloat32, {7}, width);
    Values& logits = instance["logits"].values;
    const auto fill = [&](int64_t row, double value) {
      std::fill_n(logits.begin() + row * width, width, value);
    };
    fill(0, NAN);
    fill(1, -INFINITY);
    fill(3, NAN);
    logits[3 * width + 41] = -1e30;
    fill(4, 1.5);
    logits[5 * width + 9] = logits[5 * width + 60] = INFINITY;
    for (int64_t i = 0; i < width; ++i) logits[6 * width + i] = i % 3 == 0 ? NAN : i % 3;
    const int64_t words = (width + 31) / 32;
    Values mask(7 * words, -1);
    std::fill_n(mask.begin() + 2 * words, words, 0);
    instance.put(tensor("bitmask", kInt32, {7, words}, mask));
    for (const int64_t k : {50, 0, 500}) {
      instance.set("top_k", k);
      const Values tokens = check(instance)["out"].results;
      EXPECT_EQ(Values(tokens.begin(), tokens.begin() + 4), (Values{-1, -1, -1, 41}));
    }
    instance.set("temperature", 0.0);
    instance.set("seeds", nullptr);
    EXPECT_EQ(check(instance)["out"].results, (Values{-1, -1, -1, 41, 0, 9, 2}));
  }
}

// A real vocabulary has its likeliest tokens at the start, where few threads read them.
TEST_P(Meaning, SampleOfRowsWhoseLargestLogitsAreNeighbours) {
  constexpr int64_t kWidth = 65536;
  for (const DType dtype : {kFloat32, kBFloat16}) {
    Instance instance = make("sample", dtype, {6}, kWidth);
    Values logits = instance["logits"].values;
    for (int64_t i = 0; i < kWidth; ++i) {
      logits[i] = -0.01 * i;
      logits[kWidth + i] -= std::log(1.0 + i);
      logits[2 * kWidth + i] += i < 300 ? 10 : 0;
      logits[3 * kWidth + i] = i % 1024 < 8 ? 9 : logits[3 * kWidth + i];
      logits[4 * kWidth + i] = i % 2048 < 128 ? logits[4 * kWidth + i] : -INFINITY;
      logits[5 * kWidth + i] = i % 4000 == 0 ? logits[5 * kWidth + i] : -1e30;
    }
    instance["logits"].assign(logits);
    for (const int64_t k : {1, 50, 128}) {
      instance.set("top_k", k);
      check(instance);
    }
  }
}

// With many rows, one block or two read all of a vocabulary.
TEST_P(Meaning, SampleOfLongRowsInALargeBatch) {
  for (const auto& [rows, width] : {std::pair{70, 140000}, {40, 40001}}) {
    Instance instance = make("sample", kFloat32, {backend().on_gpu ? rows : 2}, width);
    Values& logits = instance["logits"].values;
    logits[width - 1] = logits[2 * width - 1] = logits[width + 33000] = 20;
    check(instance);
    instance.put(tensor("top_k_per_row", kInt32, {}, {0}));
    instance.set("temperature", 2.5);
    check(instance);
    instance.set("temperature", 0.0);
    const Values tokens = check(instance)["out"].results;
    EXPECT_EQ(Values(tokens.begin(), tokens.begin() + 2), (Values{width - 1.0, 33000}));
  }
}

TEST_P(Meaning, GreedySampleTakesTheFirstOfEqualLogits) {
  for (const DType dtype : kDtypes) {
    for (const int64_t width : {8, 4096, 50257, 262144}) {
      Instance instance = make("sample", dtype, {3}, width);
      Values logits = instance["logits"].values;
      for (double& logit : logits) logit = std::min(logit, 5.0);
      instance["logits"].assign(logits);
      instance.set("temperature", 0.0);
      check(instance);
    }
  }
}

// The second token's fate hangs on the last digits of the row's mass.
TEST_P(Meaning, SampleAtTheEdgeOfTopP) {
  constexpr int64_t kWidth = 20000;
  Instance instance = make("sample", kFloat32, {24}, kWidth);
  Values& logits = instance["logits"].values;
  for (size_t i = 0; i < logits.size(); ++i)
    logits[i] = i % kWidth == 7 ? 0 : i % kWidth == 15000 ? -0.25 : -10 - (i % kWidth) / 1024.0;
  double total = 0;
  for (int64_t i = 0; i < kWidth; ++i) total += std::exp(logits[i]);
  instance.set("temperature", 1.0);
  for (const double nudge : {-4e-6, 4e-6}) {
    instance.set("top_p", 1 / total + nudge);
    EXPECT_EQ(std::ranges::count(check(instance)["out"].results, 15000) > 0, nudge > 0);
  }
}

// Of 0.4, 0.3, 0.2 and 0.1, the first reaches p = 0.5 only as a share of the first two.
TEST_P(Meaning, TopPAfterTopK) {
  for (const int64_t copies : {1, 200}) {
    Instance instance = make("sample", kFloat32, {60}, 4 * copies);
    Values logits = instance["logits"].values;
    for (size_t i = 0; i < logits.size(); ++i) logits[i] = std::log(4.0 - i % 4);
    instance["logits"].assign(logits);
    instance.set("temperature", 1.0);
    instance.set("top_k", 2 * copies);
    instance.set("top_p", 0.5);
    for (const bool first : {false, true}) {
      instance.set("top_k_first", first);
      const Values tokens = check(instance)["out"].results;
      EXPECT_EQ(std::ranges::all_of(tokens, [](int token) { return token % 4 == 0; }), first);
    }
  }
}

// Without a small k, only the parts of a row whose scores might be the best are scored.
TEST_P(Meaning, SampleWithoutASmallK) {
  const int64_t rows = backend().on_gpu ? 40 : 2;
  for (const auto& [dtype, offset] : {std::pair{kFloat32, 1e4}, {kBFloat16, 0.0}}) {
    Instance instance = make("sample", dtype, {rows}, 40000);
    Values logits = instance["logits"].values;
    // Flat rows and peaked ones take turns.
    for (size_t i = 0; i < logits.size(); ++i)
      logits[i] = offset + (i / 40000 % 2 == 0 ? logits[i] : -1.5 * std::log(1 + i * 7919 % 40000));
    instance["logits"].assign(logits);
    for (const auto& [temperature, k, p] : {std::tuple{1.0, 0, 1.0},
                                            {1.0, 0, 0.6},
                                            {2.0, 1000, 1.0},
                                            {1.5, 1000, 0.7},
                                            {1e-30, 0, 1.0},
                                            {1e35, 0, 1.0}}) {
      instance.set("temperature", temperature);
      instance.set("top_k", k);
      instance.set("top_p", p);
      instance.set("top_k_first", true);
      check(instance);
    }
  }
}

TEST_P(Meaning, SampleFollowsTheDistribution) {
  constexpr int64_t kDraws = 20000;
  constexpr int64_t kWidth = 40;
  for (const auto& [k, p] : {std::pair{0, 1.0}, {12, 0.95}, {0, 0.8}}) {
    Instance instance = make("sample", kFloat32, {kDraws}, kWidth);
    const Values row = normal_values(kWidth, 5, 0.8);
    for (int64_t i = 0; i < kDraws * kWidth; ++i)
      instance["logits"].values[i] = rounded(kFloat32, row[i % kWidth]);
    std::ranges::fill(instance["seeds"].values, 42);
    std::iota(instance["positions"].values.begin(), instance["positions"].values.end(), 0);
    instance.set("top_k", k);
    instance.set("top_p", p);
    const Values tokens = run(backend(), instance)["out"].results;
    Values odds = staying(instance, 0);
    for (double& value : odds) value = std::exp(value);
    const double total = std::accumulate(odds.begin(), odds.end(), 0.0);
    double chi_squared = 0;
    double freedom = -1;
    for (int64_t token = 0; token < kWidth; ++token) {
      const double seen = std::ranges::count(tokens, token);
      const double expected = kDraws * odds[token] / total;
      EXPECT_TRUE(expected > 0 || seen == 0) << token;
      if (expected == 0) continue;
      chi_squared += (seen - expected) * (seen - expected) / expected;
      ++freedom;
    }
    EXPECT_LT(chi_squared, freedom + 4 * std::sqrt(2 * freedom)) << "k " << k << ", p " << p;
  }
}

TEST_P(Meaning, BitmaskOfSomeRows) {
  for (const DType dtype : {kInt32, kInt64}) {
    Instance instance = make("apply_token_bitmask_inplace", kFloat16, {5}, 2077);
    instance.put(tensor("indices", dtype, {5}, {3, -1, 0, -5, 3}));
    check(instance);
  }
}

TEST_P(Meaning, BitmaskOfAVectorOrOfPaddedLogits) {
  for (const Shape& rows : {Shape{}, Shape{3}}) {
    Instance instance = make("apply_token_bitmask_inplace", kFloat32, rows, 2077);
    check(instance);
    instance["bitmask"] = make(instance.op, kFloat32, rows, 1056)["bitmask"];
    check(instance);
  }
}

}  // namespace
}  // namespace ops_test
