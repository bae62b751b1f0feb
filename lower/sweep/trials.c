// Naming, running and counting one trial.
#include <stdlib.h>
#include <string.h>

#include "base/cancel.h"
#include "lower/sweep/sweep.h"

sp_sweep_point sp_sweep_new_point(sp_sweeper *s, const sp_sweep_point *like) {
  const int count = s->symbols.count;
  if (like)
    return (sp_sweep_point){SP_COPY(s->arena, like->sizes, count),
                            SP_COPY(s->arena, like->is_static, count)};
  return (sp_sweep_point){SP_NEW(s->arena, int64_t, count), SP_NEW(s->arena, bool, count)};
}

static const char *point_text(sp_sweeper *s, sp_sweep_point point, bool marks_static) {
  sp_text text = {s->arena};
  for (int i = 0; i < s->symbols.count; i++) {
    sp_writef(&text, "%s%s%s%lld", i ? " " : "", s->symbols.items[i]->symbol->name,
              marks_static && point.is_static[i] ? "==" : "=", (long long)point.sizes[i]);
  }
  return sp_text_string(&text);
}

// The symbols come in order, so their names may hold any text.
sp_sweep_point sp_sweep_parse_point(sp_sweeper *s, const char *name) {
  sp_sweep_point point = sp_sweep_new_point(s, NULL);
  const char *at = name;
  for (int i = 0; at && i < s->symbols.count; i++) {
    const char *start =
        sp_format(s->arena, "%s%s=", i ? " " : "", s->symbols.items[i]->symbol->name);
    at = strncmp(at, start, strlen(start)) == 0 ? at + strlen(start) : NULL;
    if (!at) break;
    point.is_static[i] = *at == '=';
    at += point.is_static[i];
    point.sizes[i] = sp_greatest(strtoll(at, NULL, 10), 0);
    at += strspn(at, "0123456789");
  }
  if (sp_same_text(point_text(s, point, true), name)) return point;
  sp_fail(s->arena->context, SP_ERROR_INVALID,
          "'%s' names no trial; expected each symbol in order, as in '%s', with == for one that is "
          "static",
          name, point_text(s, sp_sweep_new_point(s, NULL), true));
}

static const char *form_of(const sp_sweeper *s, sp_sweep_point point) {
  int count = 0;
  for (int i = 0; i < s->symbols.count; i++) count += point.is_static[i];
  return count == s->symbols.count ? "static" : count ? "mixed" : "dynamic";
}

// A trial that has been judged is not run again: a back end that hangs would cost its time twice.
sp_outcome sp_sweep_try(sp_sweeper *s, sp_sweep_point point, sp_trial_role role) {
  sp_stop_if_cancelled(s->arena->context);
  sp_trial trial = {.form = form_of(s, point),
                    .sizes = point_text(s, point, false),
                    .name = point_text(s, point, true),
                    .is_shrunk = role == SP_TRIAL_SHRUNK};
  const sp_verdict *known = sp_map_get_name(&s->verdicts, trial.name);
  if (known && role != SP_TRIAL_SHRUNK) return known->outcome;
  sp_arena_mark mark = sp_arena_save(s->arena);
  sp_sweep_judge(s, point, known, &trial);
  if (role != SP_TRIAL_PROBE && s->options.report) s->options.report(s->options.user, &trial);
  char detail[sizeof s->error.message] = {0};
  strncpy(detail, trial.detail, sizeof detail - 1);
  sp_arena_rewind(s->arena, mark);
  sp_verdict verdict = {trial.outcome, sp_arena_string(s->arena, detail)};
  sp_map_set_name(s->arena, &s->verdicts, trial.name, SP_COPY(s->arena, &verdict, 1));
  if (role == SP_TRIAL_PLANNED && !s->counts[trial.outcome]++)
    s->first[trial.outcome] = sp_sweep_new_point(s, &point);
  return trial.outcome;
}
