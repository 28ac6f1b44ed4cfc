#include "base/text.hpp"

#include "base/error.hpp"
#include "base/units.hpp"
#include "model/call_kinds.hpp"
#include "model/names.hpp"
#include "property.hpp"

namespace gpuwhy {
namespace {

TEST(Text, NothingPrintableCanCommandATerminal) {
  for_all([] {
    const std::string shown = printable(*rc::gen::arbitrary<std::string>());
    RC_ASSERT(valid_utf8(shown) == shown);
    RC_ASSERT(std::ranges::none_of(shown, [](unsigned char byte) { return byte < 0x20 || byte == 0x7F; }));
  });
  EXPECT_FALSE(contains(printable("\xC2\x9B"), "\x9B"));
  EXPECT_EQ(printable("naïve µs"), "naïve µs");
}

TEST(Text, WidthIsInColumns) {
  EXPECT_EQ(display_width("訓練.py"), 7U);
  EXPECT_EQ(display_width("e\u0301"), 1U);
  EXPECT_EQ(shorten("訓練する", 6), "訓練…");
  EXPECT_EQ(shorten("train.py", 6), "train…");
  EXPECT_EQ(shorten("train", 5), "train");
}

TEST(Text, FunctionNamesLoseTheirTypes) {
  EXPECT_EQ(demangle("_Z5relaxPfii"), "relax(float*, int, int)");
  EXPECT_EQ(demangle("f"), "f");
  EXPECT_EQ(bare_function_name("void at::native::reduce<512, Op<float (*)(int)> >(Op<int>)"), "at::native::reduce");
}

TEST(Units, RoundingNeverClaimsNoneOrAll) {
  EXPECT_EQ(format_share(0.001), "<1%");
  EXPECT_EQ(format_share(0.999), ">99%");
  EXPECT_EQ(format_time(999'900), "1.00 ms");
  EXPECT_EQ(format_bytes(2415919104), "2.25 GiB");
}

TEST(Units, TimesParseOrAreRefused) {
  EXPECT_EQ(parse_time("1.5"), 1500 * kMillisecond);
  EXPECT_EQ(parse_time("5m"), 300 * kSecond);
  for (const char* bad : {"", "-1", "nan", "inf", "3 weeks", "1e30"}) EXPECT_THROW(parse_time(bad), Error) << bad;
}

TEST(Names, CallsAreKnownThroughEitherApi) {
  EXPECT_EQ(plain_call_name("cudaMemcpyAsync_ptsz_v7000"), "cudaMemcpyAsync");
  EXPECT_EQ(classify_call("cuMemcpyDtoHAsync"), CallKind::copy_async);
  EXPECT_EQ(classify_call("cudaMemcpy"), CallKind::copy);
  EXPECT_EQ(classify_call("cudaFreeAsync"), CallKind::free_async);
  EXPECT_EQ(classify_call("cudaLaunchHostFunc"), CallKind::host_function);
}

TEST(Names, InstalledCodeIsNotTheUsers) {
  EXPECT_TRUE(is_user_source("/home/me/lib/model.py"));
  for (const char* path : {"/venv/lib/python3.12/site-packages/torch/nn.py", "/usr/lib/python3.11/queue.py",
                           "/usr/include/c++/12/vector", "<frozen importlib._bootstrap>"}) {
    EXPECT_FALSE(is_user_source(path)) << path;
  }
}

}  // namespace
}  // namespace gpuwhy
