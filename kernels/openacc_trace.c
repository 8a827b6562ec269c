// Heat spreads along a rod. This is ordinary OpenACC, and knows nothing of CUPTI.

enum { POINTS = 1 << 20, STEPS = 3 };
static float heat[POINTS], next[POINTS];

int main(void) {
    heat[POINTS / 2] = 64.0f;

#pragma acc data copy(heat) create(next)
    for (int step = 0; step < STEPS; step++) {
#pragma acc parallel loop present(heat, next)
        for (int i = 1; i < POINTS - 1; i++)
            next[i] = (heat[i - 1] + 2.0f * heat[i] + heat[i + 1]) / 4.0f;

#pragma acc parallel loop present(heat, next)
        for (int i = 1; i < POINTS - 1; i++) heat[i] = next[i];

        // Looks at the middle of the rod after the first step.
        if (step == 0) {
#pragma acc update self(heat[POINTS / 2 : 256])
        }
    }
    return heat[POINTS / 2] != 20.0f;
}
