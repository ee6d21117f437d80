#include "export/form.h"

#include <string.h>

static mk_wide typical_input(const mk_step_info *step, int rank) {
    enum { ELEMENT_BITS = 24, GROUP_SIDE = 16 };
    mk_wide side = (mk_wide)1 << ELEMENT_BITS / rank;
    switch (step->input.kind) {
    case MK_SLOT_STRIDE: return 1;
    case MK_SLOT_ORIGIN: return 0;
    case MK_SLOT_REACH: return 1 << ELEMENT_BITS;
    case MK_SLOT_LOCAL_SIZE: return GROUP_SIDE;
    case MK_SLOT_NUM_GROUPS: return side / GROUP_SIDE;
    default: return MK_MIN(side, step->bounds.high);
    }
}

bool mk_form_make(mk_form *form, mk_builder *b, mk_node *kernel, mk_target target, mk_variant variant,
                  mk_reliance reliance) {
    if (reliance == MK_RELIES_ON_USER)
        return mk_lower(b, kernel, &(mk_request){.purpose = MK_LOWER_LISTING, .target = target}, &form->lowered);
    mk_proof *proof = &form->proof;
    mk_lower(b, kernel, &(mk_request){MK_LOWER_SURVEY, target, variant, proof, NULL}, &form->lowered);
    mk_lowered_free(&form->lowered);
    size_t bytes = mk_proof_words(proof) * sizeof *form->failed;
    if (b->error->status || !(form->failed = mk_allocate(bytes, b->error))) return false;
    if (reliance == MK_RELIES_ON_NONE) memset(form->failed, UINT8_MAX, bytes);
    if (reliance == MK_RELIES_ON_TYPICAL) {
        for (size_t i = 0; i < proof->inputs.count; i++)
            mk_proof_set_input(proof, i, typical_input(mk_proof_at(proof, proof->inputs.items[i]), variant.rank));
        mk_proof_run(proof, form->failed);
    }
    return mk_lower(b, kernel, &(mk_request){MK_LOWER_EXPORT, target, variant, proof, form->failed}, &form->lowered);
}

void mk_form_free(mk_form *form) {
    mk_lowered_free(&form->lowered);
    mk_proof_free(&form->proof);
    mk_free(form->failed);
    *form = (mk_form){0};
}
