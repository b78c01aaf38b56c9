// The runtime as a guest in a process: how many CPUs it takes, that it leaves them alone when idle,
// and what a fork() leaves of its threads.
#include "runtime/core/Platform.h"
#include "test/unit/Catch.h"
#include "test/unit/runtime/Modules.h"
#include "test/unit/runtime/System.h"

#ifdef __linux__

#include <atomic>
#include <set>
#include <thread>

#include <sched.h>
#include <unistd.h>

using namespace tenon;
using namespace tenon::test;
using namespace std::chrono_literals;

namespace {

/// One of the runtime's threads, as the kernel sees it.
struct Watched {
  pid_t id = gettid();
  pthread_t handle = pthread_self();

  bool isAsleep() const {
    std::string status = contentOf("/proc/self/task/" + std::to_string(id) + "/stat");
    return status.at(status.rfind(')') + 2) == 'S';
  }

  int64_t usedNanoseconds() const {
    clockid_t clock = 0;
    timespec used = {};
    REQUIRE(pthread_getcpuclockid(handle, &clock) == 0);
    REQUIRE(clock_gettime(clock, &used) == 0);
    return int64_t{used.tv_sec} * 1'000'000'000 + used.tv_nsec;
  }

  /// Whether it comes to sleep through a pause without running at all, as one that polls would.
  bool comesToRest() const {
    for (int attempt = 0; attempt < 300; ++attempt) {
      int64_t before = usedNanoseconds();
      std::this_thread::sleep_for(100ms);
      if (isAsleep() && usedNanoseconds() == before)
        return true;
    }
    return false;
  }
};

/// A pool, and a context on it that has started its own thread.
struct Threaded {
  static constexpr int32_t threads = 3;
  ThreadPool pool;
  Context context;

  Threaded() {
    REQUIRE(pool.create(threads) == TENON_OK);
    ContextOptions options;
    options.executor = pool.executor();
    context = makeContext(mixModule, options);
    REQUIRE(adds(/*submits=*/true));
  }

  bool adds(bool submits) {
    constexpr int64_t rows = 500;
    std::vector<float> a(rows * 3, 1), sum(rows * 3, 2), reversed(rows * 3);
    tenon_tensor inputs[] = {view(a.data(), {rows, 3}), view(sum.data(), {rows, 3})};
    tenon_tensor outputs[] = {inputs[1], view(reversed.data(), {rows, 3})};
    Future future;
    bool failed = submits ? context.submit(inputs, outputs, future) || future.wait()
                          : context.call(inputs, outputs);
    return !failed && sum == std::vector<float>(rows * 3, 3);
  }

  /// Every thread but the caller's. No part ends before each has a thread of its own.
  std::vector<Watched> findWorkers() const {
    struct Job {
      std::vector<Watched> found = std::vector<Watched>(threads);
      std::atomic<int32_t> arrived = 0;
    } job;
    tenon_task task = [](void *data, int32_t part, int32_t parts) {
      auto &[found, arrived] = *static_cast<Job *>(data);
      found[part] = {};
      for (++arrived; arrived < parts;)
        std::this_thread::yield();
    };
    pool.executor().parallel_for(pool.executor().self, task, &job, threads);
    std::erase_if(job.found, [](const Watched &thread) { return thread.id == gettid(); });
    REQUIRE(job.found.size() == threads - 1);
    return job.found;
  }
};

int32_t countDefaultThreads(const cpu_set_t &allowed) {
  int32_t threads = 0;
  std::thread([&] {
    ThreadPool pool;
    if (sched_setaffinity(0, sizeof(allowed), &allowed) == 0 && pool.create(0) == TENON_OK)
      threads = pool.executor().thread_count;
  }).join();
  return threads;
}

/// The files of /proc and /sys that tell of control groups.
struct Groups : Folder {
  std::string mounts = "25 1 0:24 / / rw - overlay overlay rw,lowerdir=" + std::string(5000, 'x') +
                       "\n\n26 25 0:25 / /sys/fs/cgroup rw - tmpfs cgroup rw,cpu\n";

  void mount(const std::string &top, const std::string &place, const std::string &kind) {
    mounts += "37 26 0:33 " + top + " " + place + " rw,relatime shared:9 - " + kind + "\n";
  }
  void limit(const std::string &folder, const char *quota, const char *period) const {
    write(folder + "/cpu.cfs_quota_us", quota);
    write(folder + "/cpu.cfs_period_us", period);
  }
  int32_t quotaOf(const std::string &memberships) const {
    write("proc/self/mountinfo", mounts);
    write("proc/self/cgroup", memberships);
    return runtime::cpuQuota(path.c_str());
  }
};

constexpr int32_t noQuota = INT32_MAX;

} // namespace

TEST_CASE_METHOD(Threaded, "An idle pool sleeps, and so does the thread of a context") {
  for (const Watched &worker : findWorkers())
    CHECK(worker.comesToRest());

  Watched own;
  ContextOptions options;
  options.executor = {&own, 2, [](void *self, tenon_task task, void *data, int32_t parts) {
                        *static_cast<Watched *>(self) = {};
                        for (int32_t part = 0; part < parts; ++part)
                          task(data, part, parts);
                      }};
  context = makeContext(mixModule, options);
  REQUIRE(adds(/*submits=*/true));
  REQUIRE(own.id != gettid());
  CHECK(own.comesToRest());
}

TEST_CASE_METHOD(Threaded, "The child of a fork can use and destroy a pool and a context") {
  if (GENERATE(false, true))
    for (const Watched &worker : findWorkers())
      REQUIRE(worker.comesToRest());
  bool submits = GENERATE(false, true);
  CHECK(runInChild([&] {
          bool works = adds(submits) && adds(submits);
          context = {};
          pool = {};
          return works;
        }) == 0);
  CHECK(adds(/*submits=*/true));
}

TEST_CASE_METHOD(Threaded, "A fork may come while another thread has the pool at work") {
  std::atomic<bool> isDone = false;
  std::thread other([&] {
    tenon_executor executor = pool.executor();
    while (!isDone)
      executor.parallel_for(executor.self, [](void *, int32_t, int32_t) {}, nullptr, 16);
  });
  for (int trial = 0; trial < 10; ++trial)
    CHECK(runInChild([&] { return adds(/*submits=*/false); }) == 0);
  isDone = true;
  other.join();
}

TEST_CASE("The default thread count is the cores that the affinity mask and the quota allow") {
  std::set<int32_t> cores;
  cpu_set_t all, some;
  REQUIRE(sched_getaffinity(0, sizeof(all), &all) == 0);
  CPU_ZERO(&some);
  for (int cpu = 0; cpu < CPU_SETSIZE && CPU_COUNT(&some) < 4; ++cpu) {
    if (!CPU_ISSET(cpu, &all))
      continue;
    CPU_SET(cpu, &some);
    cores.insert(runtime::firstCpuOfCore("", cpu));
    CHECK(countDefaultThreads(some) == std::min(int32_t(cores.size()), runtime::cpuQuota("")));
  }
}

TEST_CASE_METHOD(Groups, "The hardware threads of a core count once") {
  write("sys/devices/system/cpu/cpu66/topology/thread_siblings_list", "2,66\n");
  write("sys/devices/system/cpu/cpu5/topology/thread_siblings_list", "4-5\n");
  CHECK(runtime::firstCpuOfCore(path.c_str(), 66) == 2);
  CHECK(runtime::firstCpuOfCore(path.c_str(), 5) == 4);
  CHECK(runtime::firstCpuOfCore(path.c_str(), 7) == 7);
}

TEST_CASE_METHOD(Groups, "The quota is the tightest along a group's path, rounded up") {
  mount("/", "/sys/fs/cgroup", "cgroup2 cgroup2 rw,nsdelegate");
  write("sys/fs/cgroup/a/b/c/cpu.max", "max 100000\n");
  write("sys/fs/cgroup/a/b/cpu.max", "250000 100000\n");
  write("sys/fs/cgroup/a/cpu.max", "400000 100000\n");
  write("sys/fs/cgroup/a/small/cpu.max", "1000 100000\n");
  CHECK(quotaOf("0::/a/b/c\n") == 3);
  CHECK(quotaOf("0::/a") == 4);
  CHECK(quotaOf("0::/a/small\n") == 1);
  CHECK(quotaOf("0::/\n") == noQuota);
  write("sys/fs/cgroup/cpu.max", "200000 100000\n"); // as in a container's own namespace
  CHECK(quotaOf("0::/\n") == 2);
  CHECK(quotaOf("0::/a/b/c\n") == 2);
}

TEST_CASE_METHOD(Groups, "Version 1 has the quota where its CPU controller is mounted") {
  mount("/", "/groups/cpuset", "cgroup cgroup rw,cpuset");
  mount("/", "/groups/cpu,cpuacct", "cgroup cgroup rw,cpu,cpuacct");
  mount("/", "/groups/unified", "cgroup2 cgroup2 rw");
  limit("groups/cpuset/a", "1\n", "50000\n");
  limit("groups/cpu,cpuacct/other", "1\n", "50000\n");
  limit("groups/cpu,cpuacct", "-1\n", "100000\n");
  limit("groups/cpu,cpuacct/a", "100000\n", "50000\n");
  limit("groups/cpu,cpuacct/a/b:c", "-1\n", "100000\n");
  CHECK(quotaOf("5:cpuset:/other\n4:cpuacct,cpu:/a/b:c\n0::/other\n") == 2);
  CHECK(quotaOf("5:cpuset:/other\n4:cpuacct,cpu:/\n") == noQuota);
}

TEST_CASE_METHOD(Groups, "A container sees only the groups from its own down") {
  mount(R"(/pods/a\134x2db)", R"(/my\040groups)", "cgroup cgroup rw,cpu");
  limit("my groups", "800000\n", "100000\n");
  limit("my groups/inner", "300000\n", "100000\n");
  CHECK(quotaOf(R"(1:cpu:/pods/a\x2db)") == 8);
  CHECK(quotaOf(R"(1:cpu:/pods/a\x2db/inner)") == 3);
  CHECK(quotaOf(R"(1:cpu:/pods/a\x2dbinner)") == noQuota);
  CHECK(quotaOf("1:cpu:/") == noQuota);
}

TEST_CASE_METHOD(Groups, "Files that are missing or make no sense give no quota") {
  CHECK(runtime::cpuQuota(path.c_str()) == noQuota);
  mount("/", "/groups", "cgroup2 cgroup2 rw");
  for (const char *text : {"", "100000", "100000 0", "0 100000", "99999999999999999999 1"}) {
    write("groups/cpu.max", text);
    CHECK(quotaOf("0::/\n") == noQuota);
  }
  for (const std::string &text :
       {std::string(), std::string("0:\n"), "0::/" + std::string(3000, 'a')})
    CHECK(quotaOf(text) == noQuota);
}

#endif
