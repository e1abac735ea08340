# The reference for benchmarks/mirt.py: reads sheet.csv and groups.csv in the working folder, and writes mirt's results.
suppressMessages(library(mirt))
sheet <- read.csv("sheet.csv")
size <- ncol(sheet)
fit <- mirt(sheet, 1, "2PL", SE = TRUE, TOL = 1e-5, verbose = FALSE)
found <- t(sapply(coef(fit, printSE = TRUE, IRTpars = TRUE)[1:size], function(item) c(item[1, 1:2], item[2, 1:2])))
reliability <- empirical_rxx(fscores(fit, full.scores.SE = TRUE))
write.csv(data.frame(a = found[, 1], b = found[, 2], a_error = found[, 3], b_error = found[, 4],
                     reliability = unname(reliability), alpha = itemstats(sheet)$overall$alpha),
          "mirt.csv", row.names = FALSE)

if (file.exists("groups.csv")) {
  group <- factor(read.csv("groups.csv")[[1]])
  held <- function(items, ...) multipleGroup(sheet, 1, group, itemtype = "2PL", verbose = FALSE, ...,
                                             invariance = c(names(sheet)[items], "free_means", "free_var"))
  same <- held(1:size)
  tests <- t(sapply(1:size, function(item) {
    free <- held(-item)
    values <- mod2values(free)
    slopes <- values$parnum[values$item == names(sheet)[item] & values$name == "a1"]
    shifted <- mod2values(held(-item, constrain = list(slopes)))
    intercepts <- shifted$value[shifted$item == names(sheet)[item] & shifted$name == "d"]
    c(gap = diff(intercepts), chi_square = 2 * (extract.mirt(free, "logLik") - extract.mirt(same, "logLik")))
  }))
  write.csv(tests, "mirt_dif.csv", row.names = FALSE)
}
