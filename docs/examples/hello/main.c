/* Calls model.json, which moves points for half a second and gives their polar coordinates.
 *
 *   cmake -B build && cmake --build build && build/hello */
#include "model.h"

#include <stdio.h>

enum { POINTS = 3 };

int main(void) {
  const float position[POINTS][2] = {{2, 3}, {0, 1}, {-1, 0}};
  const float velocity[POINTS][2] = {{2, 2}, {0, 2}, {0, -2}};
  float polar[POINTS][2];

  tenon_context *context;
  tenon_status status = tenon_context_create(&model_module, NULL, &context);
  if (status != TENON_OK) {
    fprintf(stderr, "%s\n", tenon_status_message(status));
    return 1;
  }

  /* The batch is dynamic, so each call says how large it is. */
  status = model_run(context, POINTS, position[0], velocity[0], polar[0]);
  if (status == TENON_OK) {
    for (int point = 0; point < POINTS; ++point)
      printf("point %d: distance %.3f, angle %.3f\n", point, polar[point][0], polar[point][1]);
  } else {
    fprintf(stderr, "%s\n", tenon_context_error(context));
  }
  tenon_context_destroy(context);
  return status == TENON_OK ? 0 : 1;
}
