#include "record/secrets.hpp"

#include <gmock/gmock.h>
#include <unistd.h>

#include <random>

#include "base/text.hpp"
#include "record/command_line.hpp"

namespace gpuwhy {
namespace {

using testing::HasSubstr;
using testing::Not;

std::string recorded(std::string_view command, bool keep_values = false) {
  const auto words = split(command, " ");
  return recorded_command({words.begin(), words.end()}, getpid(), keep_values);
}

TEST(CommandLine, KeepsNamesNumbersAndFilesThatExist) {
  for (const char* command :
       {"python -u train.py --lr 1e-4 --max-tokens=77 --gpus 0,1 --shift -3 --data /proc --out=. model.depth=12",
        "env A=1 python3 -m torch.distributed.run --nproc_per_node 8 -- . --key --dry-run", "make -j8 -np 2 -benchmark",
        "nice sh -c", "ray::Worker"})
    EXPECT_EQ(recorded(command), command);
}

TEST(CommandLine, MasksEveryOtherValue) {
  EXPECT_EQ(recorded("serve zq1 --anything zq2 --name=zq3 -x zq4 NAME=zq5 /no/such/zq6 -xZq7 -pzq enE4== a:b@c"),
            "serve *** --anything *** --name=*** -x *** NAME=*** *** -x*** -p*** *** ***");
  EXPECT_EQ(recorded("db --pin 1234 --password=1234 -p1234 --auth . --pass --Zq1 --id 4111111111111111 --word sh"),
            "db --pin *** --password=*** -p*** --auth *** --pass *** --id *** --word ***");
  EXPECT_EQ(recorded_command({"worker --name zq1"}, getpid(), false), "worker --name ***");
}

TEST(CommandLine, KeptValuesStillLoseWhatLooksSecret) {
  EXPECT_EQ(recorded("serve org/model-7B --name=first --pwd zq1 -u bob:zq2 https://h/x?sig=zq3 Server=h;Pwd=zq4", true),
            "serve org/model-7B --name=first --pwd *** -u *** https://h/x?*** 'Server=h;Pwd=***'");
}

TEST(Source, LosesLoginsSignedUrlsAndNamedSecrets) {
  for (const char* line : {
           R"(connect("postgresql://bob:Zq1@db/x"))",
           R"(connect("redis://:Zq1/a@db:6379"))",
           R"(get("https://h/x?X-Amz-Signature=Zq1&sig=Zq1"))",
           R"(get(f"https://{host}/x?a=1#access=Zq1"))",
           R"(get(url, auth=("bob", "Zq1")))",
           R"(get(url, headers={"X-Api-Key": "Zq1", "Cookie": "a=Zq1"}))",
           R"(get(url, headers=[("x", "Bearer Zq1")]))",
           R"(ftp.login(user, "Zq1"))",
           R"(session.auth = HTTPBasicAuth("bob", "Zq1"))",
           R"(odbc("Server=h;Uid=bob;Pwd=Zq1;"))",
           R"(os.environ["HF_TOKEN"] = 'Zq1')",
           R"(os.getenv("API_KEY", "Zq1"))",
           R"(run(["tool", "--pass", "Zq1"]))",
           R"(system("curl -u bob:Zq1 h; scp bob:Zq1@h:x . --passphrase Zq1"))",
           R"(password: str = b"a\"Zq1")",
           R"(const char dbPassword[] = "Zq1";)",
           R"(post("{\"token\": \"Zq1\"}"))",
           R"(step()  # it's pwd=Zq1)",
           R"(step();  // it's pwd=Zq1)",
           R"(secret = """Zq1)",
           R"(rows = fetch(url, ("admin", "aZq1")))",
           R"(connect(hosts[0], 'root','aZq1'))",
       })
    EXPECT_THAT(masked_source(line), Not(HasSubstr("Zq1")));
}

TEST(Source, KeepsOrdinaryCode) {
  for (const char* line : {
           R"(model = load("meta-llama/Llama-3.1-8B-Instruct", dtype="bfloat16").to("cuda:0"))",
           R"(key = batch["input_ids"].to("cuda", non_blocking=True))",
           R"(out[key] = value.item() // 2; name = 'GPT2LMHeadModel')",
           R"(rows = frame[["key", "value"]]; print(f"loss {loss.item():.4f} at {step}"))",
           R"(torch.save(state, "/data/runs/2024-05-01_12-30-00/checkpoint-1000/model.safetensors"))",
           R"(get("https://example.org/datasets/imagenet1k/train.tar"))",
           R"(with record_function("scaled_dot_product_attention"):  # DistributedDataParallel)",
           R"(np.load(open("rows.npy", "rb"), {"mode": "r", "name": "rows"}))",
           R"(kernel<<<1'000, 256>>>(data, "sm90_xmma_gemm");)",
       })
    EXPECT_EQ(masked_source(line), line);
  EXPECT_EQ(masked_source(R"(load(token="Zq1", name="gpt2"))"), R"(load(token="***", name="gpt2"))");
}

TEST(Source, LosesNearlyEveryRandomLiteral) {
  const std::string digits = "0123456789";
  const std::string lower = "abcdefghijklmnopqrstuvwxyz";
  const std::string upper = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the test must repeat
  for (const auto& [alphabet, length] : {std::pair(digits + "abcdef", 16),
                                         {digits + lower + upper, 20},
                                         {digits + lower + upper + "+/", 40},
                                         {digits + lower + upper + "-_", 32},
                                         {digits + lower + upper + "!@#$^&*", 16},
                                         {lower + upper, 32},
                                         {digits + lower, 32}}) {
    int kept = 0;
    for (int trial = 0; trial < 1000; ++trial) {
      std::string secret;
      for (int i = 0; i < length; ++i) secret += alphabet[random() % alphabet.size()];
      kept += contains(masked_source("use('" + secret + "')"), secret.substr(length / 2, 8)) ? 1 : 0;
    }
    EXPECT_LE(kept, 10) << alphabet;
  }
  EXPECT_EQ(masked_source(R"(use("123e4567-e89b-12d3-a456-426614174000"))"), R"(use("***"))");
}

}  // namespace
}  // namespace gpuwhy
