// A CFA with simple structure under the Wishart likelihood, with optional minor factors.
data {
  int n, p, k;
  cov_matrix[p] S;
  array[p] int factor_of;
  array[k] int markers;
  array[p - k] int others;
  int standardised, minor;  // With standardised factors the markers' loadings are free.
  vector[p] loading_scale, sigma_scale;
  vector[k] sd_scale;
  real eta;
}
parameters {
  vector[p - k] loading;
  vector<lower=0>[k] size;  // Each factor's SD, or its marker's loading.
  vector<lower=0>[p] sigma;
  cholesky_factor_corr[k] L;
  array[minor] real<lower=0, upper=1> rmse;
  vector[minor * p * (p - 1) %/% 2] z;
}
model {
  vector[p] weight;
  weight[markers] = size;
  weight[others] = standardised ? loading : loading .* size[factor_of[others]];
  matrix[p, p] Sigma = add_diag(tcrossprod(diag_pre_multiply(weight, L[factor_of])), square(sigma));
  if (minor) {
    vector[p] spread = sqrt(diagonal(Sigma));
    int pair = 0;
    for (i in 2:p) for (j in 1:(i - 1)) {
      pair += 1;
      Sigma[i, j] += rmse[1] * z[pair] * spread[i] * spread[j];
      Sigma[j, i] = Sigma[i, j];
    }
  }
  loading ~ normal(0, loading_scale[others]);
  if (standardised) size ~ normal(0, loading_scale[markers]);
  else size ~ student_t(3, 0, sd_scale);
  sigma ~ student_t(3, 0, sigma_scale);
  L ~ lkj_corr_cholesky(eta);
  rmse ~ normal(0, 0.15);
  z ~ std_normal();
  S ~ wishart(n - 1, Sigma / (n - 1));
}
generated quantities {
  vector[p] variance = square(sigma);
  matrix[k, k] R = multiply_lower_tri_self_transpose(L);
}
