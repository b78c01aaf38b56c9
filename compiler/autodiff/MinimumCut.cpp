// Dinic's maximum flow, with an explicit stack: a path may be as long as a model is deep.
#include "compiler/autodiff/MinimumCut.h"

#include <algorithm>

namespace tenon::autodiff {

unsigned MinimumCut::addNode(int64_t cost) {
  unsigned node = outgoing.size() / 2 - 1;
  outgoing.resize(outgoing.size() + 2);
  connect(getEntry(node), getExit(node), cost);
  return node;
}

void MinimumCut::connect(unsigned from, unsigned to, int64_t capacity) {
  outgoing[from].push_back(arcs.size());
  arcs.push_back({to, capacity});
  outgoing[to].push_back(arcs.size());
  arcs.push_back({from, 0});
}

void MinimumCut::measureDistancesToSink() {
  distances.assign(outgoing.size(), -1);
  distances[sink] = 0;
  std::vector<unsigned> reached{sink};
  for (size_t next = 0; next < reached.size(); ++next)
    for (unsigned arc : outgoing[reached[next]])
      if (unsigned from = arcs[arc].target; arcs[arc ^ 1].room > 0 && distances[from] < 0) {
        distances[from] = distances[reached[next]] + 1;
        reached.push_back(from);
      }
}

void MinimumCut::saturateShortestPaths() {
  std::vector<size_t> tried(outgoing.size());
  std::vector<unsigned> path;
  while (true) {
    unsigned vertex = path.empty() ? source : arcs[path.back()].target;
    if (vertex == sink) {
      auto narrowest = std::ranges::min_element(path, {}, [&](unsigned a) { return arcs[a].room; });
      int64_t flow = arcs[*narrowest].room;
      for (unsigned arc : path) {
        arcs[arc].room -= flow;
        arcs[arc ^ 1].room += flow;
      }
      path.erase(narrowest, path.end());
    } else if (tried[vertex] < outgoing[vertex].size()) {
      unsigned arc = outgoing[vertex][tried[vertex]];
      if (arcs[arc].room > 0 && distances[arcs[arc].target] == distances[vertex] - 1)
        path.push_back(arc);
      else
        ++tried[vertex];
    } else if (path.empty()) {
      return;
    } else {
      distances[vertex] = -1;
      path.pop_back();
    }
  }
}

std::vector<unsigned> MinimumCut::solve() {
  for (measureDistancesToSink(); distances[source] >= 0; measureDistancesToSink())
    saturateShortestPaths();
  std::vector<unsigned> cut;
  for (unsigned node = 0; getExit(node) < outgoing.size(); ++node)
    if (distances[getEntry(node)] < 0 && distances[getExit(node)] >= 0)
      cut.push_back(node);
  return cut;
}

} // namespace tenon::autodiff
