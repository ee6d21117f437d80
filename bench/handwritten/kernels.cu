/* The kernels of kernels.cl, in CUDA C. */

#define GLOBAL_X (blockIdx.x * blockDim.x + threadIdx.x)
#define GLOBAL_Y (blockIdx.y * blockDim.y + threadIdx.y)

static __device__ float3 operator+(float3 a, float3 b) {
    return {a.x + b.x, a.y + b.y, a.z + b.z};
}

static __device__ float3 operator-(float3 a, float3 b) {
    return {a.x - b.x, a.y - b.y, a.z - b.z};
}

static __device__ float3 operator*(float3 a, float b) {
    return {a.x * b, a.y * b, a.z * b};
}

static __device__ float dot(float3 a, float3 b) {
    return a.x * b.x + a.y * b.y + a.z * b.z;
}

/* Vectors of three are stored as four, for aligned 16-byte accesses. */
static __device__ float3 xyz(float4 v) {
    return {v.x, v.y, v.z};
}

extern "C" __global__ void saxpy(int n, float a, const float *__restrict__ x, float *__restrict__ y) {
    int i = GLOBAL_X;
    if (i < n) y[i] = a * x[i] + y[i];
}

extern "C" __global__ void stencil(int height, int width, const float *__restrict__ from, float *__restrict__ to) {
    int x = GLOBAL_X, y = GLOBAL_Y;
    if (x >= width || y >= height) return;
    int pitch = width + 2, centre = (y + 1) * pitch + x + 1;
    to[y * width + x] =
        0.5f * from[centre] + 0.125f * (from[centre - pitch] + from[centre + pitch] + from[centre - 1] + from[centre + 1]);
}

static __device__ float normal_cdf(float d) {
    float k = 1 / (1 + 0.2316419f * fabsf(d));
    float series = k * (0.31938153f + k * (-0.356563782f + k * (1.781477937f + k * (-1.821255978f + k * 1.330274429f))));
    float tail = 0.3989422804f * expf(-0.5f * d * d) * series;
    return d > 0 ? 1 - tail : tail;
}

extern "C" __global__ void black_scholes(int n, const float *__restrict__ price, const float *__restrict__ strike,
                                         const float *__restrict__ years, float rate, float volatility,
                                         float *__restrict__ call, float *__restrict__ put) {
    int i = GLOBAL_X;
    if (i >= n) return;
    float s = price[i], k = strike[i], t = years[i];
    float spread = volatility * sqrtf(t);
    float d1 = (logf(s / k) + (rate + 0.5f * volatility * volatility) * t) / spread;
    float discounted = k * expf(-rate * t);
    float value = s * normal_cdf(d1) - discounted * normal_cdf(d1 - spread);
    call[i] = value;
    put[i] = value - s + discounted;
}

extern "C" __global__ void nbody(int n, const float4 *__restrict__ bodies, float4 *__restrict__ velocities,
                                 float4 *__restrict__ moved, float dt) {
    int i = GLOBAL_X;
    if (i >= n) return;
    float4 body = bodies[i];
    float3 acceleration = {0, 0, 0};
    for (int j = 0; j < n; j++) {
        float4 other = bodies[j];
        float3 offset = xyz(other) - xyz(body);
        float nearness = rsqrtf(dot(offset, offset) + 0.01f);
        acceleration = acceleration + offset * (other.w * nearness * nearness * nearness);
    }
    float3 velocity = xyz(velocities[i]) + acceleration * dt, position = xyz(body) + velocity * dt;
    velocities[i] = make_float4(velocity.x, velocity.y, velocity.z, 0);
    moved[i] = make_float4(position.x, position.y, position.z, body.w);
}

extern "C" __global__ void life(int height, int width, const unsigned char *__restrict__ board,
                                unsigned char *__restrict__ next) {
    int x = GLOBAL_X, y = GLOBAL_Y;
    if (x >= width || y >= height) return;
    int above = (y > 0 ? y - 1 : height - 1) * width, row = y * width, below = (y < height - 1 ? y + 1 : 0) * width;
    int left = x > 0 ? x - 1 : width - 1, right = x < width - 1 ? x + 1 : 0;
    int neighbours = board[above + left] + board[above + x] + board[above + right] + board[row + left] +
                     board[row + right] + board[below + left] + board[below + x] + board[below + right];
    next[row + x] = neighbours == 3 || (neighbours == 2 && board[row + x] == 1);
}

extern "C" __global__ void histogram(int n, const unsigned char *__restrict__ samples, unsigned *__restrict__ counts) {
    __shared__ unsigned bins[256];
    for (int bin = threadIdx.x; bin < 256; bin += blockDim.x) bins[bin] = 0;
    __syncthreads();
    for (int i = GLOBAL_X; i < n; i += gridDim.x * blockDim.x) atomicAdd(&bins[samples[i]], 1);
    __syncthreads();
    for (int bin = threadIdx.x; bin < 256; bin += blockDim.x) atomicAdd(&counts[bin], bins[bin]);
}

#define TILE 16

extern "C" __global__ void matmul(int rows, int inner, int columns, const float *__restrict__ a,
                                  const float *__restrict__ b, float *__restrict__ c) {
    __shared__ float a_tile[TILE][TILE], b_tile[TILE][TILE];
    int column = GLOBAL_X, row = GLOBAL_Y, x = threadIdx.x, y = threadIdx.y;
    float sum = 0;
    for (int start = 0; start < inner; start += TILE) {
        a_tile[y][x] = row < rows && start + x < inner ? a[row * inner + start + x] : 0;
        b_tile[y][x] = start + y < inner && column < columns ? b[(start + y) * columns + column] : 0;
        __syncthreads();
        for (int k = 0; k < TILE; k++) sum += a_tile[y][k] * b_tile[k][x];
        __syncthreads();
    }
    if (row < rows && column < columns) c[row * columns + column] = sum;
}

#define BOUNCES 5
#define SAMPLES 3
#define NEAR 1e-3f
#define FAR 1e4f
#define SKY (-1)
#define FLOOR (-2)

struct sphere {
    float4 center, colour;
    float radius, mirror;
};

static __device__ float3 unit(float3 v) {
    return v * rsqrtf(dot(v, v));
}

static __device__ int nearest(int count, const sphere *spheres, float3 origin, float3 direction, float &distance) {
    int hit = SKY;
    distance = FAR;
    if (direction.y < 0 && origin.y < -direction.y * FAR) {
        hit = FLOOR;
        distance = origin.y / -direction.y;
    }
    for (int k = 0; k < count; k++) {
        float3 to_center = xyz(spheres[k].center) - origin;
        float along = dot(to_center, direction), radius = spheres[k].radius;
        float half_chord_squared = radius * radius + along * along - dot(to_center, to_center);
        if (half_chord_squared > 0) {
            float entry = along - sqrtf(half_chord_squared);
            if (entry > NEAR && entry < distance) {
                hit = k;
                distance = entry;
            }
        }
    }
    return hit;
}

static __device__ float3 trace(int count, const sphere *spheres, float3 origin, float3 direction) {
    const float3 to_sun = {-0.48f, 0.8f, -0.36f}, horizon = {0.8f, 0.87f, 0.95f};
    float3 light = {0, 0, 0};
    float share = 1, distance, unused;
    for (int bounce = 0; bounce < BOUNCES; bounce++) {
        int hit = nearest(count, spheres, origin, direction, distance);
        if (hit == SKY) return light + (horizon - float3{0.9f, 0.7f, 0.25f} * fabsf(direction.y)) * share;
        origin = origin + direction * distance;
        float3 normal = {0, 1, 0}, colour = {0.75f, 0.72f, 0.66f};
        float mirror = 0.15f;
        if (hit != FLOOR) {
            normal = unit(origin - xyz(spheres[hit].center));
            colour = xyz(spheres[hit].colour);
            mirror = spheres[hit].mirror;
        } else if ((((int)(origin.x + FAR) + (int)(origin.z + FAR)) & 1) == 0) {
            colour = {0.08f, 0.1f, 0.13f};
        }
        direction = direction - normal * (2 * dot(direction, normal));
        float3 lit = colour * 0.15f;
        float facing = dot(normal, to_sun);
        if (facing > 0 && nearest(count, spheres, origin, to_sun, unused) == SKY) {
            float glint = fmaxf(dot(direction, to_sun) * 50 - 49, 0), white = glint * glint * 2;
            lit = lit + colour * (0.85f * facing) + float3{white, white, white};
        }
        float clarity = 1 / (1 + distance * distance * 0.0008f);
        light = light + (lit * ((1 - mirror) * clarity) + horizon * (1 - clarity)) * share;
        share *= mirror * clarity;
    }
    return light;
}

static __device__ unsigned char to_byte(float sum) {
    return sqrtf(__saturatef(sum / (SAMPLES * SAMPLES))) * 255;
}

extern "C" __global__ void raytracer(int height, int width, unsigned char *__restrict__ pixels, int count,
                                     const sphere *__restrict__ spheres) {
    int x = GLOBAL_X, y = GLOBAL_Y;
    if (x >= width || y >= height) return;
    float scale = 0.5f / (height * SAMPLES);
    float3 sum = {0, 0, 0};
    for (int down = 0; down < SAMPLES; down++) {
        for (int across = 0; across < SAMPLES; across++) {
            float right = ((2 * x - width) * SAMPLES + 2 * across + 1) * scale;
            float up = ((height - 2 * y) * SAMPLES - 2 * down - 1) * scale;
            sum = sum + trace(count, spheres, {0, 1.7f, -6}, unit({right, up - 0.2f, 1.35f}));
        }
    }
    unsigned char *pixel = pixels + (y * width + x) * 3;
    pixel[0] = to_byte(sum.x);
    pixel[1] = to_byte(sum.y);
    pixel[2] = to_byte(sum.z);
}
