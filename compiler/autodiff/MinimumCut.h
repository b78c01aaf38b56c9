// The cheapest set of nodes that separates the sources of a directed graph from its sinks.
#pragma once

#include <cstdint>
#include <vector>

namespace tenon::autodiff {

class MinimumCut {
public:
  /// The cost of a node that must not be cut. Any number of other costs add up to less.
  static constexpr int64_t infinite = INT64_MAX / 2, maxCost = int64_t(1) << 40;

  /// Nodes count from 0.
  unsigned addNode(int64_t cost);
  void addEdge(unsigned from, unsigned to) { connect(getExit(from), getEntry(to), infinite); }
  /// A source has a finite cost, or a finite `penalty`, for which it may stay joined to the sinks.
  void markSource(unsigned node, int64_t penalty = infinite) {
    connect(source, getEntry(node), penalty);
  }
  void markSink(unsigned node) { connect(getExit(node), sink, infinite); }

  /// The nodes of the cut, in ascending order. Of equally cheap cuts it is the nearest to the
  /// sinks.
  std::vector<unsigned> solve();

private:
  // The flow network has two vertices for each node, joined by an arc with the node's cost.
  static constexpr unsigned source = 0, sink = 1;
  static unsigned getEntry(unsigned node) { return 2 * node + 2; }
  static unsigned getExit(unsigned node) { return 2 * node + 3; }

  /// Arcs come in pairs: the reverse of arc i is i ^ 1.
  struct Arc {
    unsigned target;
    int64_t room;
  };

  void connect(unsigned from, unsigned to, int64_t capacity);
  void measureDistancesToSink();
  void saturateShortestPaths();

  std::vector<Arc> arcs;
  std::vector<std::vector<unsigned>> outgoing{2};
  /// Along arcs that have room; negative where the sink cannot be reached.
  std::vector<int> distances;
};

} // namespace tenon::autodiff
