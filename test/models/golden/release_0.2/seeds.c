/* The seed of a context, and of a model on a tape. */
#include "seeded.h"
#include "tenon/grad.h"

int main(void) {
  tenon_context *context;
  tenon_tape *tape;
  tenon_model *model;
  uint32_t words[4];
  uint64_t seed, call;
  if (tenon_context_create(&seeded_module, NULL, &context) || tenon_tape_create(NULL, &tape))
    return 1;
  int works = !tenon_context_set_seed(context, 7, 3) && !seeded_run(context, words) &&
              words[0] == 7 && words[2] == 3 && !tenon_context_get_seed(context, &seed, &call) &&
              seed == 7 && call == 4 && !tenon_model_create(tape, &seeded_module, NULL, &model) &&
              !tenon_model_set_seed(model, 8, 1) && !tenon_model_get_seed(model, &seed, &call) &&
              seed == 8 && call == 1;
  tenon_tape_destroy(tape);
  tenon_context_destroy(context);
  return !works;
}
