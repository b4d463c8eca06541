uniform mat4 camera;
uniform vec4 cut;  // what lies on this plane's negative side is sliced away

layout(location = 0) in vec3 in_point;
layout(location = 1) in vec3 in_normal;
layout(location = 2) in vec3 in_front;
layout(location = 3) in vec3 in_back;
layout(location = 4) in float in_body;

out vec3 point, normal, front, back;
flat out float body;

void main() {
    point = in_point;
    normal = in_normal;
    front = pow(in_front, vec3(2.2));
    back = pow(in_back, vec3(2.2));
    body = in_body;
    gl_Position = camera * vec4(point, 1.0);
    gl_ClipDistance[0] = dot(cut, vec4(point, 1.0));
}
